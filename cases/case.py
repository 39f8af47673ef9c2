"""A case: plain data that says exactly what to compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .dtypes import PRECISIONS, Precision, Values, round_to
from .recipes import Recipe, constant_along, fill

CONTIGUOUS = "contiguous"
LAYOUTS = {CONTIGUOUS: 0, "sliced": 1, "broadcast": 1, "transposed": 2, "channels_last": 3}  # -> the least rank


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
        with np.errstate(all="ignore"):
            values = round_to(fill(self.recipe, self.shape), self.dtype)
        return constant_along(values, 0) if self.layout == "broadcast" else values


@dataclass(frozen=True)
class Case:
    op: str
    tensors: Mapping[str, TensorSpec]  # those that are present, in the op's order
    options: Mapping[str, Any]  # those that differ from the op's defaults
    differentiate: tuple[str, ...]
    cotangents: tuple[TensorSpec | None, ...]  # one for each output

    @property
    def specs(self) -> list[TensorSpec]:
        return [*self.tensors.values(), *filter(None, self.cotangents)]

    @property
    def floats(self) -> set[str]:
        return {spec.dtype for spec in self.tensors.values() if spec.dtype in PRECISIONS}

    @property
    def precision(self) -> Precision:
        """The coarsest float dtype among the inputs, since a framework may compute in any of them."""
        return coarsest(self.floats)

    @property
    def size(self) -> int:
        return sum(spec.size for spec in self.specs)

    def map(self, change: Callable[[TensorSpec], TensorSpec]) -> Case:
        """The case with each tensor and cotangent changed."""
        tensors = {name: change(spec) for name, spec in self.tensors.items()}
        return replace(self, tensors=tensors, cotangents=tuple(spec and change(spec) for spec in self.cotangents))


def coarsest(floats: set[str]) -> Precision:
    return min((PRECISIONS[name] for name in floats), key=lambda p: p.digits, default=PRECISIONS["float32"])
