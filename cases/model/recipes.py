"""A tensor's values: a recipe of a few numbers that expand to the whole tensor, or stored data.

A case id must give the same bytes for ever. So this uses only the raw stream of a bit generator, and arithmetic that
IEEE 754 defines exactly: no library distribution, exp or log. Add kinds; never change one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .dtypes import Values

# kind -> how many arguments it takes; None for any number
KINDS = {"normal": 2, "uniform": 2, "integers": 2, "binades": 2, "pick": None, "literal": None}
SEEDS = 10_000  # that drawn recipes choose from
_PASSES = {"normal": 4, "binades": 3}  # uniform numbers for each element, if more than one
SERIES_SEEDS = 500  # that series choose from
# So many of each seed's numbers are kept, since seeding a generator costs more than filling a small tensor.
_HEAD = {False: 256, True: 4096}


@dataclass(frozen=True)
class Recipe:
    """normal(mean, spread), uniform(low, high), integers(low, high), ±2^binades(low, high), pick(...), literal(...)."""

    kind: str
    arguments: tuple[float, ...]
    seed: int = 0
    flat: int | None = None  # an axis along which the values are constant
    sprinkle: tuple[float, ...] = ()  # values that replace a share of the elements
    share: float = 0.0
    line: int | None = None  # an axis along which one whole line takes the first sprinkled value
    padding: float = 0.0  # if set, this share of every line takes it: the start, or if negative the end
    total: int | None = None  # an axis along which the values are scaled to add up to 1
    period: int = 0  # if set, the first axis repeats after so many entries

    def seeded(self, seed: int) -> Recipe:
        return Recipe(**{**self.__dict__, "seed": seed})  # three times as fast as `dataclasses.replace`

    @property
    def explicit(self) -> bool:
        """Whether it lists every value, and so fits only one shape and has no other seeds."""
        return self.kind in ("literal", "stored")

    @property
    def length(self) -> int:
        """How many numbers it takes to write it down."""
        return len(self.arguments)

    def spelt_out(self) -> Recipe:
        """In a form that a case id can hold."""
        return self


@dataclass(frozen=True)
class StoredData(Recipe):
    """Values that are kept as an array, in place of a recipe for them. Unlike a literal, it may be of any size."""

    data: bytes = field(default=b"", repr=False)  # so that it cannot change, and compares by value
    storage: str = "float64"  # their NumPy dtype

    @property
    def array(self) -> Values:
        return np.frombuffer(self.data, self.storage)

    def seeded(self, seed: int) -> Recipe:
        return self

    @property
    def length(self) -> int:
        return self.array.size

    def spelt_out(self) -> Recipe:
        return literal(self.array)


def fill(recipe: Recipe, shape: tuple[int, ...]) -> Values:
    """The recipe's values in float64, before they are rounded to a dtype."""
    return fill_seeded(recipe, shape, [recipe.seed]).reshape(shape)


def fill_seeded(recipe: Recipe, shape: tuple[int, ...], seeds: Sequence[int]) -> Values:
    """Its values with each of these seeds in place of its own, along a first axis."""
    if recipe.period and shape and shape[0] > recipe.period and not recipe.explicit:
        once = fill_seeded(recipe, (recipe.period, *shape[1:]), seeds)
        return once.take(np.arange(shape[0]) % recipe.period, axis=1)
    size, stacked = math.prod(shape), (len(seeds), *shape)
    if isinstance(recipe, StoredData):
        return np.tile(recipe.array.astype(np.float64), len(seeds)).reshape(stacked)
    if recipe.kind == "literal":
        return np.array([recipe.arguments] * len(seeds), np.float64).reshape(stacked)
    passes = _PASSES.get(recipe.kind, 1) + (2 if recipe.sprinkle else 0)
    uniform = iter(_uniform(seeds, passes * size).reshape(len(seeds), passes, size).swapaxes(0, 1)).__next__

    def pick(choices: tuple[float, ...]) -> Values:
        return np.array(choices, np.float64).take((uniform() * len(choices)).astype(int))

    if recipe.kind == "pick":
        values = pick(recipe.arguments)
    else:
        a, b = recipe.arguments
        if recipe.kind == "normal":
            values = a + b * ((uniform() + uniform() + uniform() + uniform() - 2) * math.sqrt(3))
        elif recipe.kind == "uniform":
            values = a + (b - a) * uniform()
        elif recipe.kind == "integers":
            values = a + np.floor((b - a + 1) * uniform())
        else:
            values = np.ldexp(pick((-1, 1)) * (1 + uniform()), (a + np.floor((b - a) * uniform())).astype(int))
    values = values.reshape(stacked)
    if recipe.flat is not None and shape:
        values = constant_along(values, 1 + recipe.flat % len(shape))
    if recipe.sprinkle:
        values = np.where((uniform() < recipe.share).reshape(stacked), pick(recipe.sprinkle).reshape(stacked), values)
        if recipe.line is not None and shape and size:
            for own, seed in zip(values, seeds, strict=True):
                index: list[int | slice] = [seed % extent for extent in shape]
                index[recipe.line % len(shape)] = slice(None)
                own[padded(recipe, shape) if recipe.padding else tuple(index)] = recipe.sprinkle[0]
    if recipe.total is not None and shape and size:
        values = np.array([_shares(x, recipe.total % len(shape), seed) for x, seed in zip(values, seeds, strict=True)])
    return values


def _uniform(seeds: Sequence[int], count: int) -> Values:
    rows = [_head(seed)[:count] if count <= _HEAD[seed < SERIES_SEEDS] else _drawn(seed, count) for seed in seeds]
    return rows[0] if len(rows) == 1 else np.array(rows)


def _drawn(seed: int, count: int) -> Values:
    bits = np.random.PCG64(seed).random_raw(count)
    bits >>= np.uint64(11)
    return bits.view(np.int64) * 2.0**-53


@functools.lru_cache(maxsize=SEEDS)
def _head(seed: int) -> Values:
    return _drawn(seed, _HEAD[seed < SERIES_SEEDS])


def _shares(values: Values, axis: int, seed: int) -> Values:
    """A line of zeros gets a single 1. The sum is exact, since the order of NumPy's own may change."""
    lines = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis]).copy()
    empty = np.flatnonzero(~lines.any(axis=1))
    lines[empty, (seed + 7 * empty) % lines.shape[1]] = 1
    lines /= np.array([[math.fsum(line)] for line in lines.tolist()])
    return np.moveaxis(lines.reshape(np.moveaxis(values, axis, -1).shape), -1, axis).copy()


def padded(recipe: Recipe, shape: tuple[int, ...]) -> tuple[slice, ...]:
    axis = (recipe.line or 0) % len(shape)
    count = int(abs(recipe.padding) * shape[axis])
    return (slice(None),) * axis + (slice(0, count) if recipe.padding > 0 else slice(shape[axis] - count, shape[axis]),)


def constant_along(values: Values, axis: int) -> Values:
    return np.broadcast_to(values[(slice(None),) * axis + (slice(0, 1),)], values.shape).copy()


def literal(values: Values) -> Recipe:
    return Recipe("literal", tuple(float(value) for value in values.ravel()))


def stored_data(values: Values) -> StoredData:
    return StoredData("stored", (), data=values.tobytes(), storage=values.dtype.str)
