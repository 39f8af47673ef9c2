"""What an example shows of the values that each of its tensors may hold."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random

import numpy as np

from layerdiff.cases.declare.domains import Domain, distributions
from layerdiff.cases.declare.draw import Discard, Shape
from layerdiff.cases.model.dtypes import PRECISIONS, Precision, Values, round_to
from layerdiff.cases.model.recipes import Recipe, stored_data

from .example import Given

HIDING = -1e4  # a number from which on a logit is as good as masked
_GLANCE = 2**20  # elements that are looked at


def keeps_its_values(given: Given) -> bool:
    """Whether it is state, or holds indices, or is a mask in a float dtype."""
    if given.part != "input" or given.spec.dtype not in PRECISIONS:
        return given.part == "state" or given.spec.dtype not in PRECISIONS
    values = np.unique(given.spec.values().ravel()[:_GLANCE])
    return len(values) == 2 and (values.tolist() == [0, 1] or bool(values[0] <= HIDING and values[1] == 0))


def holds_offsets(given: Given, lengths: set[int]) -> bool:
    """Whether it cuts an axis into pieces, as the cumulative lengths of packed sequences do."""
    if given.spec.dtype in (*PRECISIONS, "bool") or len(given.spec.shape) != 1 or given.spec.size < 2:
        return False
    values = given.spec.values()
    return bool(values[0] < values[-1] and int(values[-1]) in lengths and (values[1:] >= values[:-1]).all())


def shown(given: Given, shape: Shape, lengths: Mapping[int, int]) -> Domain:
    """Its own values, cut or repeated to this shape. `lengths` gives each axis length's new one.

    Raises Discard if it may hold positions along an axis, and none of them is left.
    """
    values = given.spec.values()
    allowed = values if given.part == "state" else np.unique(values)
    for axis, length in enumerate(shape):
        values = values.take(np.arange(length) % values.shape[axis], axis) if length != values.shape[axis] else values
    if values.dtype.kind in "iu" and given.part == "input" and allowed.size:
        top = int(allowed[-1])
        limit = min((new - (top < old) for old, new in lengths.items() if old >= top and new < old), default=top)
        # A negative value, such as a label to ignore, would leave nothing to compute.
        if limit < top and not (usable := allowed[(allowed >= 0) & (allowed <= limit)]).size:
            raise Discard("no index of the example fits so short an axis")
        if limit < top:
            values, allowed = np.where(values <= limit, values, usable[values % len(usable)]), allowed[allowed <= limit]

    def holds(other: Values, precision: Precision) -> bool:
        own = round_to(allowed, precision.name) if allowed.dtype.kind == "f" else allowed
        return np.array_equal(other, own, equal_nan=True) if given.part == "state" else bool(np.isin(other, own).all())

    recipe = given.spec.recipe if given.part == "state" else stored_data(values)
    return Domain(recipe, lambda random, precision, shape: recipe, holds)


def distribution(given: Given) -> Domain | None:
    """Rows that add up to 1 do not do so by chance, and a kernel may count on it."""
    if given.part != "input" or not given.spec.size or given.spec.shape[-1:] < (2,):
        return None
    rows = given.spec.values().reshape(-1, given.spec.shape[-1])[:64]
    slack = 8 * PRECISIONS[given.spec.dtype].eps
    if rows.min() >= 0 and (np.abs(rows.sum(axis=1, dtype=float) - 1) <= slack).all():
        return distributions(-1, zeros=not rows.all())
    return None


def within(low: float, high: float) -> Domain:
    """A range that the user has stated. Either end may be infinite."""
    start = low if np.isfinite(low) else min(high, 0) - 2
    end = high if np.isfinite(high) else max(start, 0) + 2
    plain = Recipe("uniform", (start, end))

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        span = (end - start) * random.choice((1, 1, 0.01))
        ends = Recipe("uniform", (start, end), sprinkle=(start, end), share=0.3)
        near = (Recipe("uniform", (start, start + span)), Recipe("uniform", (end - span, end)))
        far = Recipe("uniform", (max(low, start - 30), min(high, end + 30)))
        return random.choice((plain, ends, far, *near))

    def holds(values: Values, precision: Precision) -> bool:
        least, most = round_to(np.array([low, high], float), precision.name)
        return bool(((values >= least) & (values <= most)).all())

    return Domain(plain, draw, holds)
