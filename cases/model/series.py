"""A series: cases that differ only in their seeds, and so can be filled, sent and judged together."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .case import Case
from .dtypes import Values
from .recipes import SERIES_SEEDS


@dataclass(frozen=True)
class Series:
    first: Case
    count: int

    def case(self, number: int) -> Case:
        return self.first.map(lambda spec: replace(spec, recipe=spec.recipe.seeded(_seed(spec.recipe.seed, number))))

    def values(self) -> list[Values]:
        """For each of the specs, the values of one case after another along a first axis."""
        return [spec.seeded([_seed(spec.recipe.seed, n) for n in range(self.count)]) for spec in self.first.specs]


def _seed(first: int, number: int) -> int:
    return (first + number) % SERIES_SEEDS
