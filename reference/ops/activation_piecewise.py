"""Elementwise activations that are made of straight lines and parabolas."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above, below
from layerdiff.reference.definition import Result, op, require

from .activation import hard_sigmoid


@op
def hard_tanh(x: Array, min_val: float = -1.0, max_val: float = 1.0) -> Result:
    """x clipped to [min_val, max_val]. Kinks at both ends, where the slope is taken as 0."""
    require(min_val <= max_val, "min_val must not exceed max_val")
    xp = namespace(x)
    return xp.clip(x, min_val, max_val), lambda dy: (xp.where((x > min_val) & (x < max_val), dy, 0),)


@op
def relu6(x: Array) -> Result:
    """x clipped to [0, 6]. Kinks at 0 and 6, where the slope is taken as 0."""
    return hard_tanh(x, 0, 6)


@op
def hard_swish(x: Array) -> Result:
    """x · hard_sigmoid(x). Kinks at ±3, where the slope is taken from the straight side."""
    xp = namespace(x)
    gate, _ = hard_sigmoid(x)
    return xp.where(x <= -3, 0, x * gate), lambda dy: (dy * xp.where(xp.abs(x) < 3, (2 * x + 3) / 6, gate),)


@op
def sparse_sigmoid(x: Array) -> Result:
    """½(x + 1), clipped to [0, 1]. Kinks at ±1, where the slope is taken as 0."""
    xp = namespace(x)
    return xp.clip((x + 1) / 2, 0, 1), lambda dy: (xp.where(xp.abs(x) < 1, dy / 2, 0),)


@op
def sparse_plus(x: Array) -> Result:
    """0 up to -1, x from 1 on, and ¼(x + 1)² between. It is smooth, and its slope is `sparse_sigmoid`."""
    slope, _ = sparse_sigmoid(x)
    return namespace(x).where(x >= 1, x, slope * slope), lambda dy: (dy * slope,)


@op
def soft_shrink(x: Array, lambd: float = 0.5) -> Result:
    """x moved towards 0 by λ, and no further than 0. Kinks at ±λ, where the slope is taken as 0."""
    require(lambd >= 0, "lambd must not be negative")
    xp = namespace(x)
    y = xp.maximum(x - lambd, 0) + xp.minimum(x + lambd, 0)
    return y, lambda dy: (dy * (above(x, lambd) + below(x, -lambd)),)


@op
def hard_shrink(x: Array, lambd: float = 0.5) -> Result:
    """0 where |x| ≤ λ, else x. It jumps at ±λ."""
    xp = namespace(x)
    dropped = xp.abs(x) <= lambd
    return xp.where(dropped, 0, x), lambda dy: (xp.where(dropped, 0, dy),)


@op
def threshold(x: Array, threshold: float, value: float) -> Result:
    """`value` where x ≤ threshold, else x. It jumps at the threshold, or has a kink there if the two are equal."""
    xp = namespace(x)
    dropped = x <= threshold
    return xp.where(dropped, value, x), lambda dy: (xp.where(dropped, 0, dy),)
