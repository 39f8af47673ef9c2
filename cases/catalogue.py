"""The record of an op: how to draw it, and where it has more than one right answer. Never a tolerance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from layerdiff.reference.definition import DEFINITIONS, REQUIRED, STANDARD, Definition, Function

from .case import Case
from .draw import Draw, Shape
from .dtypes import Values

Options: TypeAlias = Mapping[str, Any]
Tensors: TypeAlias = Mapping[str, Values]
Item: TypeAlias = int | str  # an output by its position, or a gradient by its tensor's name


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
    rewrites: Callable[[Options], Iterable[str]] = _nothing  # other tensors that it is documented to write to
    constant: tuple[str, ...] = ()  # float tensors of which frameworks give no gradient
    logits: tuple[str, ...] = ()  # tensors in which -inf and -1e9 are masks, and so ordinary
    kinks: tuple[float, ...] = ()  # values of x at which any slope between the two sides is right
    points: Callable[[Options], Iterable[float]] = _nothing  # where its branches meet, kinks aside
    also_right: Callable[[Options], Iterable[Options]] = _nothing  # other options whose results are right too
    ties: Callable[[Tensors, Options, Values], Ties] | None = None  # given x, the options and the cotangent
    undefined: Callable[[Tensors, Options], Mapping[Item, Values]] | None = None  # elements that have no answer
    conventions: Callable[[Options], Iterable[Convention]] = _nothing
    # Given the tensors' shapes: options in full, for a function that does not know what None stands for.
    spelled_out: Callable[[Mapping[str, Shape], Options], Options] = lambda shapes, options: {}
    certified: bool = True  # False for a user's reference, whose standard algorithms are unknown

    def complete(self, options: Options) -> dict[str, Any]:
        """The options with their defaults filled in."""
        defaults = self.definition.options
        return {**{name: value for name, value in defaults.items() if value is not REQUIRED}, **options}

    def writable(self, options: Options) -> tuple[str, ...]:
        return (*self.state, *self.rewrites(self.complete(options)))

    def dtype(self, case: Case) -> str:
        """The dtype that a finding is filed under: the first input's, unless that holds indices."""
        names = [name for name in case.tensors if name not in self.definition.indices]
        return case.tensors[names[0]].dtype


OPS: dict[str, Op] = {}


def declare(**details: Any) -> Callable[[Callable[[Draw], None]], Callable[[Draw], None]]:
    """Add the op that the function is named after. Its family is its module's name."""

    def register(declaration: Callable[[Draw], None]) -> Callable[[Draw], None]:
        name, family = declaration.__name__, declaration.__module__.rpartition(".")[2]
        OPS[name] = Op(name, family, DEFINITIONS[name], declaration, tuple(STANDARD.get(name, ())), **details)
        return declaration

    return register


def each(option: str, *values: Any) -> list[Convention]:
    return [Convention({option: value}) for value in values]
