"""A case: plain data that says exactly what to compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .dtypes import PRECISIONS, SINGLE, Precision, Values, round_to
from .recipes import Recipe, StoredData, constant_along, fill_seeded
from .ways import kind_of

CONTIGUOUS = "contiguous"
LAYOUTS = {  # -> the least rank
    CONTIGUOUS: 0,
    "offset": 0,
    "sliced": 1,
    "broadcast": 1,
    "gapped": 2,
    "transposed": 2,
    "channels_last": 3,
    "channels_last_strict": 3,
}
REORDERED = "@"  # as in "gapped@0,2,1": that layout, of the tensor with its axes in this order
HUGE = 4_500_000  # elements in one array, beyond which a case is judged with as few arrays as can be
FIRST = "first"
PLACEMENTS = (FIRST, "other", "sharded", "sharded_last")  # see `layerdiff.adapters.call.Call`, also for these:
JVP = "jvp"
FORWARD_OVER_FORWARD = "forward_over_forward"
SECOND_ORDER = ("reverse_over_reverse", "forward_over_reverse", FORWARD_OVER_FORWARD)


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: str
    recipe: Recipe
    layout: str = CONTIGUOUS

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def values(self) -> Values:
        if isinstance(self.recipe, StoredData) and self.layout != "broadcast":  # a copy could take gigabytes
            stored = self.recipe.array.reshape(self.shape)
            return stored if stored.dtype.name == self.dtype else round_to(stored, self.dtype)
        return self.seeded([self.recipe.seed]).reshape(self.shape)

    @np.errstate(all="ignore")
    def seeded(self, seeds: Sequence[int]) -> Values:
        """The values with each of these seeds in place of the recipe's, along a first axis."""
        values = round_to(fill_seeded(self.recipe, self.shape, seeds), self.dtype)
        return constant_along(values, 1) if self.layout == "broadcast" else values


@dataclass(frozen=True)
class Case:
    op: str
    tensors: Mapping[str, TensorSpec]  # those that are present, in the op's order
    options: Mapping[str, Any]  # those that differ from the op's defaults
    differentiate: tuple[str, ...]
    cotangents: tuple[TensorSpec | None, ...]  # one for each output
    derivative: str = ""  # a higher derivative, in place of the gradient
    tangents: Mapping[str, TensorSpec] = field(default_factory=dict)  # its direction, for each differentiated tensor
    placement: str = FIRST
    compute: str = ""  # the 16-bit dtype of mixed precision
    way: str = ""  # how it is called, if not plainly: a `Way`, as text

    @property
    def specs(self) -> list[TensorSpec]:
        return [*self.tensors.values(), *filter(None, self.cotangents), *self.tangents.values()]

    @property
    def floats(self) -> set[str]:
        """The dtypes that a framework may compute in."""
        return self.given_floats | ({self.compute, "float32"} if self.compute else set())

    @property
    def given_floats(self) -> set[str]:
        return {spec.dtype for spec in self.tensors.values() if spec.dtype in PRECISIONS}

    @property
    def empty(self) -> bool:
        return not all(spec.size for spec in self.specs)

    @property
    def traits(self) -> frozenset[str]:
        """How it is called and laid out, for the account of what was tried."""
        return frozenset({kind_of(self.way), *(spec.layout for spec in self.specs)})

    def first_order(self) -> Case:
        """The stages that a higher derivative rests on."""
        differentiate = () if self.derivative == JVP else self.differentiate
        return replace(self, derivative="", tangents={}, differentiate=differentiate)

    @property
    def precision(self) -> Precision:
        """The coarsest float dtype among the inputs, since a framework may compute in any of them."""
        return coarsest(self.floats)

    @property
    def size(self) -> int:
        return sum(spec.size for spec in self.specs)

    def cast(self, old: str, new: str) -> Case:
        return self.map(lambda spec: replace(spec, dtype=new) if spec.dtype == old else spec)

    def map(self, change: Callable[[TensorSpec], TensorSpec]) -> Case:
        """The case with each tensor, cotangent and tangent changed."""
        tensors = {name: change(spec) for name, spec in self.tensors.items()}
        cotangents = tuple(spec and change(spec) for spec in self.cotangents)
        tangents = {name: change(spec) for name, spec in self.tangents.items()}
        return replace(self, tensors=tensors, cotangents=cotangents, tangents=tangents)


def coarsest(floats: set[str]) -> Precision:
    return min((PRECISIONS[name] for name in floats), key=lambda p: p.digits, default=SINGLE)
