"""The ways in which a port may hold the same elements: with its axes in another order, split or merged."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layerdiff.cases.model.dtypes import Values

Shape = tuple[int, ...]
MOST_AXES = 6
SAMPLE = 256


@dataclass(frozen=True)
class Layout:
    """The port's value is viewed as `stored`, transposed by `order`, and then has the original's `shape`."""

    stored: Shape
    order: tuple[int, ...]
    shape: Shape

    def __call__(self, x: Values) -> Values:
        return x.reshape(self.stored).transpose(self.order).reshape(self.shape)

    @property
    def moves(self) -> bool:
        return self.order != tuple(sorted(self.order))

    def back(self, x: Values, shape: Shape) -> Values:
        """From the original's layout to the port's, which has this shape."""
        return x.reshape(self._turned).transpose(np.argsort(self.order)).reshape(shape)

    def positions(self, flat: Values) -> Values:
        """Where the port has the original's elements with these flat indices."""
        if not self.moves:
            return flat
        index = np.unravel_index(flat, self._turned)
        return np.asarray(np.ravel_multi_index([index[axis] for axis in np.argsort(self.order)], self.stored))

    @cached_property
    def _turned(self) -> Shape:
        return tuple(self.stored[axis] for axis in self.order)


@functools.lru_cache(maxsize=1024)
def layouts(port: Shape, own: Shape) -> tuple[Layout, ...]:
    """All distinct ones, the most natural first. The two shapes have the same number of elements."""
    theirs, ours = _long_axes(port), _long_axes(own)
    found = []
    for order in _orders(theirs):
        if _regroups(tuple(theirs[axis] for axis in order), ours):
            found.append(Layout(theirs, order, own))
    for order in _orders(ours):
        if _regroups(stored := tuple(ours[axis] for axis in order), theirs):
            found.append(Layout(stored, tuple(np.argsort(order).tolist()), own))
    found.append(Layout((math.prod(own),), (0,), own))
    found.sort(key=lambda layout: layout.moves and (layout.stored, layout._turned) != (theirs, ours))
    flat, distinct = sample(math.prod(own)), dict[bytes, Layout]()
    for layout in found:
        distinct.setdefault(layout.positions(flat).tobytes(), layout)
    return tuple(distinct.values())


@functools.lru_cache(maxsize=256)
def sample(size: int, count: int = SAMPLE) -> Values:
    """Flat indices, at random since a stride may keep to one channel."""
    return np.arange(size) if size <= count else np.sort(np.random.default_rng(0).integers(size, size=count))


def _long_axes(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1) or (1,)


def _orders(shape: Shape) -> list[tuple[int, ...]]:
    axes = tuple(range(len(shape)))
    return list(itertools.permutations(axes)) if len(axes) <= MOST_AXES else [axes]


def _regroups(one: Shape, other: Shape) -> bool:
    """Whether one shape only merges neighbouring axes of the other."""
    first, second = (set(itertools.accumulate(shape, operator.mul)) for shape in (one, other))
    return first <= second or second <= first
