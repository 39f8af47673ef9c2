"""The record of an op: how to draw it, and where it has more than one right answer. Never a tolerance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import INTEGER, PRECISIONS, Precision, Values
from layerdiff.reference.definition import DEFINITIONS, REQUIRED, Definition, Function, standard_algorithms

from .chance import Reading, Seen
from .domains import Domain
from .draw import Draw, Shape

Options: TypeAlias = Mapping[str, Any]
Tensors: TypeAlias = Mapping[str, Values]
Item: TypeAlias = int | str  # an output by its position, or a gradient by its tensor's name
Shapes: TypeAlias = Mapping[str, Shape]
Domains: TypeAlias = Mapping[str, Domain]

ORDINARY = 1e4  # the largest size of an ordinary input

FAMILIES = (
    "activation", "softmax", "linear", "convolution", "pooling", "normalization", "attention", "recurrent",
    "embedding", "padding", "resampling", "dropout", "distance", "loss", "wiring", "signal", "optimizer",
)  # fmt: skip


@dataclass(frozen=True)
class Convention:
    """Another definition in common use: other options, or another op."""

    options: Options = field(default_factory=dict)
    op: str | None = None
    name: str | None = None

    def __str__(self) -> str:
        return f"matches {self.name or 'with ' + ', '.join(f'{k} = {v!r}' for k, v in self.options.items())}"


@dataclass(frozen=True)
class Ties:
    """The gradients of x that are right: each element from low to high, and each group with the reference's total."""

    low: Values
    high: Values
    groups: Values


def _nothing(*_: Any) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Op:
    name: str
    family: str
    definition: Definition
    declaration: Callable[[Draw], None]
    standard: tuple[Function, ...] = ()
    outputs: tuple[str, ...] = ("y",)
    state: tuple[str, ...] = ()  # outputs that are updated state, and so get no cotangent
    positions: tuple[str, ...] = ()  # outputs that are integer indices, and so get none either
    rewrites: Callable[[Options], Iterable[str]] = _nothing  # other tensors that it is documented to write to
    constant: tuple[str, ...] = ()  # float tensors of which frameworks give no gradient
    unquantized: tuple[str, ...] = ()  # tensors that are float32 beside float8 data, as its scales are
    logits: tuple[str, ...] = ()  # tensors in which -inf and -1e9 are masks, and so ordinary
    domains: Domains | Callable[[Shapes, Options], Domains] = field(default_factory=dict)
    # The values of x at which any slope between the two sides is right. For other kinks, see reference.branches.
    kinks: tuple[float, ...] | Callable[[Options], Iterable[float]] = ()
    points: Callable[[Options], Iterable[float]] = _nothing  # where its branches meet, kinks aside
    also_right: Callable[[Options], Iterable[Options]] = _nothing  # other options whose results are right too
    ties: Callable[[Tensors, Options, Values], Ties] | None = None  # given the tensors, the options and dy
    undefined: Callable[[Tensors, Options], Mapping[Item, Values]] | None = None  # elements that have no answer
    # And those whose answer one rounding in this precision could move anywhere, which sampling cannot be sure to show.
    unresolved: Callable[[Tensors, Options, Precision], Mapping[Item, Values]] | None = None
    conventions: Callable[[Options], Iterable[Convention]] = _nothing
    # Given the tensors' shapes: options in full, for a function that does not know what None stands for.
    spelled_out: Callable[[Shapes, Options], Options] = lambda shapes, options: {}
    # If the pullback ignores some dependence by definition: the options under which it is the true derivative.
    derivative_under: Options = field(default_factory=dict)
    chance: Callable[[Seen], Reading] | None = None  # for a random layer: reads the draw from its results
    composite: bool = False  # whether it is several layers in a row, whose results a framework stores in the dtype
    certified: bool = True  # False for a user's reference, whose standard algorithms are unknown
    gpu: bool = False  # whether the user has asked for its reference on the GPU
    links: tuple[Op, ...] = ()  # of a chain
    # The rest is for an op whose cases are variations of a user's example.
    outline: Callable[[Any], tuple[Shape | None, ...]] | None = None  # a signature's cotangents. It raises Discard.
    program: Callable[[Case], Any] | None = None  # the reference as it was recorded, in place of the definition's
    fast_program: Callable[[Case], Any] | None = None  # the kernel's own steps, if it documents a fast algorithm
    peak: Callable[[Case], int] = lambda case: 0  # the elements of the largest array that the reference makes
    shown: tuple[str, ...] = ()  # tensors that keep the example's values
    ordinary: float = ORDINARY

    def complete(self, options: Options) -> dict[str, Any]:
        """The options with their defaults filled in."""
        defaults = self.definition.options
        return {**{name: value for name, value in defaults.items() if value is not REQUIRED}, **options}

    @property
    def carried(self) -> dict[int, str]:
        """The outputs that the next step takes, and as which tensor. A cell's only output is its hidden state."""
        outputs = ("h",) if self.family == "recurrent" and self.outputs == ("y",) else self.outputs
        fed = {index: name if name in self.state else f"{name}0" for index, name in enumerate(outputs)}
        return {index: name for index, name in fed.items() if name in self.definition.tensors}

    def writable(self, options: Options) -> tuple[str, ...]:
        return (*self.state, *self.rewrites(self.complete(options)))

    def dtype(self, case: Case) -> str:
        """The dtype that a finding is filed under: the first input's, unless that holds indices."""
        names = [name for name in case.tensors if name not in self.definition.indices]
        return case.tensors[names[0]].dtype if names else INTEGER

    @property
    def discrete(self) -> bool:
        """Whether it takes nothing but indices, as one_hot does."""
        return len(self.definition.indices) == len(self.definition.tensors)

    def draws(self, options: Options) -> bool:
        """Whether the result is random."""
        return self.chance is not None and bool(self.complete(options).get("training", True))

    def derives(self, options: Options) -> bool:
        """Whether the pullback is the true derivative."""
        return self.derivative_under.items() <= self.complete(options).items()

    def kinks_of(self, options: Options) -> tuple[float, ...]:
        return tuple(self.kinks(self.complete(options))) if callable(self.kinks) else self.kinks

    def branch_points(self, options: Options) -> tuple[float, ...]:
        return (*self.kinks_of(options), *self.points(self.complete(options)))

    def domains_of(self, shapes: Shapes, options: Options) -> Domains:
        domains = self.domains(shapes, self.complete(options)) if callable(self.domains) else self.domains
        return {name: domain for name, domain in domains.items() if name in shapes}

    def domains_in(self, case: Case) -> Domains:
        return self.domains_of({name: spec.shape for name, spec in case.tensors.items()}, case.options)

    def admits(self, case: Case) -> bool:
        """Whether each tensor lies in its domain."""
        specs = ((case.tensors[name], domain) for name, domain in self.domains_in(case).items())
        return all(domain.holds(spec.values(), PRECISIONS.get(spec.dtype, case.precision)) for spec, domain in specs)


OPS: dict[str, Op] = {}


def family_of(module: str) -> str:
    """A large family is split into modules named `<family>_<part>`."""
    return module.rpartition(".")[2].partition("_")[0]


def declare(**details: Any) -> Callable[[Callable[[Draw], None]], Callable[[Draw], None]]:
    """Add the op that the function is named after. Its module's name gives its family."""

    def register(declaration: Callable[[Draw], None]) -> Callable[[Draw], None]:
        name, family = declaration.__name__, family_of(declaration.__module__)
        OPS[name] = Op(name, family, DEFINITIONS[name], declaration, standard_algorithms(name), **details)
        return declaration

    return register


def each(option: str, *values: Any) -> list[Convention]:
    return [Convention({option: value}) for value in values]
