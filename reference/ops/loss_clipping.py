"""How losses keep probabilities away from 0 and 1."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above, below
from layerdiff.reference.definition import require


def clipped(p: Array, low: float, high: float) -> tuple[Array, Array]:
    """p clipped to [low, high], and its slope. At a bound the slope is taken from inside."""
    require(0 <= low < high, f"eps must not be negative, and must leave room between the bounds; it is {low}")
    slope = namespace(p).minimum(1 - below(p, low), 1 - above(p, high))
    return namespace(p).clip(p, low, high), slope


def times(share: Array, value: Array) -> Array:
    """share · value, where a share of 0 wins over an infinite value, as in 0 · log 0 = 0."""
    return namespace(share, value).where(share == 0, 0, share * value)
