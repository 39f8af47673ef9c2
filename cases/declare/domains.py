"""Tensors that may not hold just any number: probabilities, labels, lengths."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe

from .draw import Shape


@dataclass(frozen=True)
class Domain:
    """The values that an op is defined for. They take the place of the case's theme in this tensor."""

    tame: Recipe  # plain values, well inside it
    draw: Callable[[Random, Precision, Shape], Recipe]  # any of its values, the awkward ones included
    holds: Callable[[Values, Precision], bool]  # shrinking must stay inside
    sparse: Recipe | None = None  # values with many zeros, as labels have where their logits are masked


def between(low: float, high: float) -> Callable[[Values, Precision], bool]:
    return lambda values, precision: bool(((values >= low) & (values <= high)).all())


def among(*choices: float) -> Domain:
    """Labels. Sometimes all are the same."""
    mixed = Recipe("pick", choices)
    return Domain(
        mixed,
        lambda random, precision, shape: mixed if random.random() < 0.8 else Recipe("pick", (random.choice(choices),)),
        lambda values, precision: bool(np.isin(values, choices).all()),
    )


def _probabilities(ends: bool, random: Random, precision: Precision, shape: Shape) -> Recipe:
    gap = precision.eps
    plain = Recipe("uniform", (0.02, 0.98))
    edges = (gap, 1 - gap, 0.5, *(0, 1) * 2 * ends)
    small = random.choice((0.01, 1e-4, max(1e-9, 16 * precision.tiny)))
    return random.choice(
        (
            plain,
            plain,
            replace(plain, sprinkle=edges, share=0.5),
            Recipe("uniform", (small / 10, small)),
            Recipe("uniform", (1 - gap * random.choice((4, 30)), 1 - gap)),
            Recipe("pick", (0, 1)) if ends else plain,
        )
    )


def _positive(zeros: bool, random: Random, precision: Precision, shape: Shape) -> Recipe:
    scale = random.choice((1, 1, 1, 10, 300, 4000, 0.01, max(1e-7, 16 * precision.tiny), precision.largest**0.6))
    plain = Recipe("uniform", (0.1 * scale, 2 * scale))
    counts = Recipe("integers", (0 if zeros else 1, random.choice((3, 30))))
    return random.choice((plain, plain, counts, replace(plain, sprinkle=(1, *(0, 0) * zeros), share=0.3)))


def distributions(axis: int, *, zeros: bool = True) -> Domain:
    """Probabilities that add up to 1 along the axis, to within their rounding: flat, peaked, or nearly one-hot."""

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        flat = Recipe("uniform", (0.1, 1))
        peaked = replace(flat, sprinkle=(random.choice((30, 1000)),), share=0.25)
        sparse = replace(flat, sprinkle=(0,), share=random.choice((0.6, 1))) if zeros else flat
        return replace(random.choice((flat, flat, peaked, sparse, sparse)), total=axis)

    def holds(values: Values, precision: Precision) -> bool:
        slack = precision.eps * 2 + precision.quantum * values.shape[axis]
        inside = (values >= 0 if zeros else values > 0).all()
        return bool(inside and (not values.size or (np.abs(values.sum(axis, np.longdouble) - 1) <= slack).all()))

    one_hot = Recipe("pick", (0,), total=axis) if zeros else None
    return Domain(Recipe("uniform", (0.5, 1), total=axis), draw, holds, one_hot)


BINARY = among(0, 1)
SIGNS = among(-1, 1)
PROBABILITY = Domain(Recipe("uniform", (0.1, 0.9)), lambda *where: _probabilities(True, *where), between(0, 1))
OPEN_PROBABILITY = Domain(  # neither 0 nor 1
    PROBABILITY.tame,
    lambda *where: _probabilities(False, *where),
    lambda values, precision: bool(((values > 0) & (values < 1)).all()),
)
NON_NEGATIVE = Domain(Recipe("uniform", (0.5, 2)), lambda *where: _positive(True, *where), between(0, np.inf))
POSITIVE = Domain(
    NON_NEGATIVE.tame, lambda *where: _positive(False, *where), lambda values, precision: bool((values > 0).all())
)
