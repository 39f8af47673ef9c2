"""A case: plain data that says exactly what to compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .dtypes import PRECISIONS, Precision, Values, round_to
from .recipes import Recipe, constant_along, fill

CONTIGUOUS = "contiguous"
LAYOUTS = {CONTIGUOUS: 0, "sliced": 1, "broadcast": 1, "transposed": 2, "channels_last": 3}  # -> the least rank
FIRST = "first"
PLACEMENTS = (FIRST, "other", "sharded", "sharded_last")  # see `layerdiff.adapters.call.Call`, also for these:
JVP = "jvp"
SECOND_ORDER = ("reverse_over_reverse", "forward_over_reverse")


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: str
    recipe: Recipe
    layout: str = CONTIGUOUS

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @np.errstate(all="ignore")
    def values(self) -> Values:
        values = round_to(fill(self.recipe, self.shape), self.dtype)
        return constant_along(values, 0) if self.layout == "broadcast" else values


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

    def map(self, change: Callable[[TensorSpec], TensorSpec]) -> Case:
        """The case with each tensor, cotangent and tangent changed."""
        tensors = {name: change(spec) for name, spec in self.tensors.items()}
        cotangents = tuple(spec and change(spec) for spec in self.cotangents)
        tangents = {name: change(spec) for name, spec in self.tangents.items()}
        return replace(self, tensors=tensors, cotangents=cotangents, tangents=tangents)


def coarsest(floats: set[str]) -> Precision:
    return min((PRECISIONS[name] for name in floats), key=lambda p: p.digits, default=PRECISIONS["float32"])
