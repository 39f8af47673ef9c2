"""An op of the catalogue, for a user's own tensors or for a module with its own parameters and options."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.callables import label
from layerdiff.adapters.drivers.driver import Driver
from layerdiff.adapters.user_objects import Module, Objects
from layerdiff.cases.declare.catalogue import Domains, Op, Options
from layerdiff.cases.declare.draw import Discard, Shape, Slot
from layerdiff.cases.generate.signature import output_shapes
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, SINGLE
from layerdiff.cases.model.ids import frozen
from layerdiff.cases.model.recipes import Recipe, fill
from layerdiff.errors import UsageError, suggestion
from layerdiff.numerics.array_sizes import with_peak
from layerdiff.numerics.noise import Arithmetic, noisy
from layerdiff.reference.fast import ONE_PASS_VARIANCE

from .example import Example, Given, parameter_names, split
from .frameworks import trade_of
from .variation import Outline, Outliner

# What the libraries call our tensors and options.
_TENSORS = {
    **dict.fromkeys(("scale", "gamma", "kernel", "embedding", "embeddings"), "weight"),
    **dict.fromkeys(("beta", "offset"), "bias"),
    **dict.fromkeys(("mean", "moving_mean"), "running_mean"),
    **dict.fromkeys(("var", "moving_variance"), "running_var"),
}
_OPTIONS = {
    "eps": ("epsilon", "variance_epsilon"),
    "dim": ("axis",),
    "num_groups": ("groups",),
    "normalized_shape": ("shape",),
}
_TRANSPOSED = "kernel"  # flax and Keras keep a dense layer's inputs on its first axis
_COUNTED = 2**18  # elements, up to which the reference's steps are counted, and not guessed


def given_by_name(function: Callable[..., Any], op: Op, inputs: Any) -> dict[str, Any]:
    """The user's arguments under the op's names. Its required tensors go by position, whatever they are called."""
    positional, keywords = split(inputs)
    required = [name for name, needed in op.definition.tensors.items() if needed]
    known, own = [*op.definition.tensors, *op.definition.options], parameter_names(function)
    names = [*required, *(own[len(required) :] if own else known[len(required) :])]
    if len(positional) > len(names):
        raise TypeError(f"inputs has {len(positional)} arguments, and {label(function)} takes {len(names)}")
    renamed = dict(zip(own, required, strict=False))
    given = {**dict(zip(names, positional, strict=False)), **{renamed.get(k, k): x for k, x in keywords.items()}}
    for name in given.keys() - known:
        raise TypeError(f"inputs has {name!r}, which {op.name} does not have; {suggestion(name, known)}")
    return given


def options_of(layer: Any, op: Op) -> dict[str, Any]:
    found = {}
    for option, default in op.definition.options.items():
        for name in (option, *_OPTIONS.get(option, ())):
            value = frozen(getattr(layer, name, None))
            value = value[0] if isinstance(value, tuple) and len(value) == 1 and type(default) is int else value
            if isinstance(value, bool | int | float | str | tuple):
                found[option] = value
                break
    return found


def with_one_eps(layer: Any, op: Op, notes: list[str]) -> Any:
    """torch's RMSNorm has eps=None for the eps of whichever dtype it works in, where a case has one number."""
    if getattr(layer, "eps", 0) is not None or "eps" not in op.definition.options:
        return layer
    notes.append(f"{label(layer)} has eps=None, so it was checked with float32's, which is {SINGLE.eps:.3g}")
    layer = copy.copy(layer)
    layer.eps = SINGLE.eps
    return layer


class ModuleFunction:
    """A module as a function of an op's tensors."""

    def __init__(self, layer: Any, module: Module, op: Op, objects: Objects) -> None:
        self.module, self.op, self.objects, self.label = module, op, objects, label(layer)
        self.__name__ = self.label
        self.trade = trade_of(layer) if op.name in ONE_PASS_VARIANCE else None
        self.own = {**module.parameters, **module.state}
        self.names: dict[str, str] = {}  # the module's for each of the op's
        for name in self.own:
            last = name.rpartition(".")[2].removesuffix("_l0")
            ours = last if last in op.definition.tensors else _TENSORS.get(last, "")
            if ours in op.definition.tensors and ours not in self.names:
                self.names[ours] = name
            elif name in module.parameters:
                raise TypeError(
                    f"{self.label} has the parameter {name!r}, which {op.name} does not have. To compare it with a "
                    "function or a module of your own, use against=."
                )
        self.inputs = [name for name, needed in op.definition.tensors.items() if needed and name not in self.names]

    def add_to(self, example: Example) -> None:
        for ours, name in self.names.items():
            x = self._turned(name, self.own[name])
            example.add(ours, x, self.objects, "parameter" if name in self.module.parameters else "state")

    def __call__(self, **tensors: Any) -> Any:
        own = {
            name: self.objects.writable(x) for name, x in self.module.state.items() if name not in self.names.values()
        }
        own |= {name: self._turned(name, tensors.pop(ours)) for ours, name in self.names.items()}
        return self.module.call(own, [tensors.pop(name) for name in self.inputs], tensors)

    def made_up_inputs(self, example: Example, options: Options, driver: Driver) -> dict[str, Given]:
        """An input of the plainest shape that both the op and the module take."""
        first = self.inputs[0]
        index = first in self.op.definition.indices
        dtype = next((x.spec.dtype for x in example.tensors.values() if x.spec.dtype in PRECISIONS), SINGLE.name)
        rows = next(iter(example.tensors.values())).spec.shape[:1] or (2,)
        recipe = Recipe("integers", (0, rows[0] - 1)) if index else Recipe("normal", (0, 1))
        problem = "the op takes none of the shapes that were tried"
        for shape in [(4, 7), ()] if index else _likely_shapes(example, options):
            spec = TensorSpec(shape, "int64" if index else dtype, recipe)
            specs = {**dict.fromkeys(self.inputs, spec), **{name: x.spec for name, x in example.tensors.items()}}
            slots = [Slot(name, x.shape, "data" if x.dtype in PRECISIONS else "index") for name, x in specs.items()]
            try:
                shapes = output_shapes(self.op, slots, options)
            except (Discard, IndexError):
                continue
            call = Call(self.op.name, "", {name: Tensor(x.values(), x.dtype) for name, x in specs.items()}, {})
            seen = driver.observe(_by_position(self, list(specs)), call)
            if seen.outputs and seen.outputs[0].values.shape == shapes[0]:
                return {name: Given(specs[name], gradient=not index) for name in self.inputs}
            problem = seen.message or problem
        raise UsageError(f"no input for {self.label} as {self.op.name} could be made ({problem}); give inputs=")

    def _turned(self, name: str, x: Any) -> Any:
        return self.objects.transposed(x) if name.endswith(_TRANSPOSED) and len(x.shape) == 2 else x


def outliner(op: Op) -> Outliner:
    def outline(
        slots: Sequence[Slot], dtypes: Mapping[str, str], domains: Domains, options: Options, _: tuple[str, ...]
    ) -> Outline:
        arithmetic, size = Arithmetic(SINGLE, 0), sum(math.prod(slot.shape) for slot in slots)
        tensors = {}
        for slot in slots:
            x = fill(domains[slot.name].tame, slot.shape) if slot.name in domains else np.ones(slot.shape)
            tensors[slot.name] = x if dtypes[slot.name] in PRECISIONS else x.astype(dtypes[slot.name])
        formula = partial(op.definition.function, **options)
        try:
            with np.errstate(all="ignore"):
                (y, _pullback), peak = with_peak(formula, tensors)
                if (peak := max(peak, size)) <= _COUNTED:
                    formula(**{name: noisy(x, arithmetic) for name, x in tensors.items()})
        except (ValueError, IndexError) as error:
            raise Discard(str(error)) from None
        shapes = [np.shape(part) for part in (y if isinstance(y, tuple) else (y,))]
        inert = [op.outputs.index(name) for name in (*op.state, *op.positions)]
        cotangents = tuple(None if i in inert or op.discrete else shape for i, shape in enumerate(shapes))
        return Outline(cotangents, max(round(1000 * arithmetic.work), 8 * peak), max(peak, *map(math.prod, shapes)))

    return outline


def _by_position(layer: ModuleFunction, names: Sequence[str]) -> Callable[..., Any]:
    return lambda *tensors: layer(**dict(zip(names, tensors, strict=True)))


def _likely_shapes(example: Example, options: Options) -> Iterator[Shape]:
    """With a batch first. Equinox's layers take none."""
    own = [given.spec.shape for given in example.tensors.values() if given.spec.shape]
    groups = options.get("groups", 1)
    widths = dict.fromkeys(n for shape in own for n in (shape[-1], *(groups * n for n in shape[1:2]), shape[0]))
    spaces = [(), (11,), (11, 13), (11, 13, 10)]
    batched = itertools.chain(((3, 5, *own[0]),) if own else (), ((3, n, *space) for n in widths for space in spaces))
    yield from batched
    yield from own[:1]
    yield from ((n, *space) for n in widths for space in spaces)
