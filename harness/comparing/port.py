"""The port is only observed. This finds, among all the values of its run, those that one of the original's may be."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import finite

from .closeness import ALIKE, Estimate, rms, shares, typical
from .formulas import wide
from .layouts import Layout, Shape, layouts

TRIED = 12  # of the values whose sketches fit, the best


@dataclass(frozen=True)
class Match:
    """A value of the port, or its gradient, in the original's layout."""

    number: int
    layout: Layout
    read: Callable[[], Values]


class Port:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.makers = {number: one for one in trace.operations for number in one.results if number not in one.operands}
        self.by_size: dict[int, list[int]] = defaultdict(list)
        for number, value in enumerate(trace.values):
            if value.is_float and value.role in ("result", "input"):
                self.by_size[value.size].append(number)
        self.sketch = functools.cache(lambda number: sketch(trace.values[number].read()))

    def name(self, number: int) -> str:
        """Of the innermost module that made it, or of the weight that it is."""
        maker = self.makers.get(number)
        return self.trace.values[number].name if maker is None else maker.scope[-1].name if maker.scope else ""

    def twins(self, number: int) -> tuple[int, str]:
        """What a value shares with its copies and views."""
        return self.trace.values[number].size, " ".join(f"{x:.9e}" for x in self.sketch(number)[1:])

    def match(self, number: int, layout: Layout) -> Match:
        read = self.trace.values[number].read
        return Match(number, layout, lambda: wide(layout(read())))

    def in_each_layout(self, number: int, shape: Shape) -> list[Match]:
        return [self.match(number, layout) for layout in layouts(self.trace.values[number].shape, shape)]

    def nearest(self, estimate: Estimate, numbers: Iterable[int]) -> list[tuple[float, Match]]:
        """Each in its best layout, with how far apart a sample of it is. The nearest comes first."""
        flat = estimate.telling
        want, scale, found = estimate.want.reshape(-1)[flat], typical(estimate.want), []
        for number in numbers:
            value = self.trace.values[number]
            got, ways = value.read().reshape(-1), layouts(value.shape, estimate.want.shape)
            distances = [rms(shares(want, got[layout.positions(flat)], scale)) for layout in ways]
            found.append((min(distances), self.match(number, ways[int(np.argmin(distances))])))
        return sorted(found, key=lambda pair: (pair[0], pair[1].number))

    def find(self, estimate: Estimate, after: int = -1) -> Match | None:
        """The value that equals it within the noise: the nearest, and of equal ones the earliest."""
        numbers = [number for number in self.by_size[estimate.want.size] if number > after]
        if estimate.lost is None:
            own, room = sketch(estimate.want), 2 * rms(estimate.spread)
            distances = {number: float(f"{np.abs(self.sketch(number) - own).max():.5e}") for number in numbers}
            numbers = list(
                self._distinct(sorted((n for n in numbers if distances[n] <= room), key=lambda n: distances[n]))
            )
        for distance, match in self.nearest(estimate, numbers)[:2]:
            if distance <= 2 * ALIKE or estimate.lost is not None:
                got = match.read()
                if estimate.excess(got) <= 1 and estimate.apart(got) <= ALIKE:
                    return match
        return None

    def sources(self, number: int, stops: Collection[int]) -> list[int]:
        """What it was computed from, back to the `stops`, in the order of first use."""
        seen, waiting, steps = {number}, [number], {}
        while waiting:
            if (maker := self.makers.get(waiting.pop())) is not None:
                steps[maker.results] = maker
                waiting += [value for value in maker.operands if value not in seen and value not in stops]
                seen.update(maker.operands)
        return list(dict.fromkeys(value for results in sorted(steps) for value in steps[results].operands))

    def is_weight(self, number: int) -> bool:
        value = self.trace.values[number]
        return value.is_float and value.role in ("parameter", "state", "constant") and value.size > 1

    def _distinct(self, numbers: Iterable[int]) -> Iterator[int]:
        """One of each shape among twins, since only some shapes may have a layout that fits."""
        seen: set[object] = set()
        kinds: set[object] = set()
        for number in numbers:
            kinds.add(twins := self.twins(number))
            if len(kinds) > TRIED:
                return
            shape = self.trace.values[number].shape
            if (key := (twins, shape, self.trace.values[number].read().flat[:64].tobytes())) not in seen:
                seen.add(key)
                yield number


def sketch(x: Values) -> Values:
    """Three means that no layout changes, and that noise moves by no more than its own size."""
    x = finite(np.asarray(x, np.float64))
    return np.array([x.mean(), np.abs(x).mean(), rms(x)]) if x.size else np.zeros(3)
