"""Activations that draw random numbers."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.chance import drawn
from layerdiff.reference.definition import Result, op, require


@op
def rrelu(
    x: Array,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    seed: int = 0,
    *,
    noise: Array | None = None,
) -> Result:
    """A leaky relu. In training each element's slope, the noise, is uniform from lower to upper; else their mean."""
    require(lower <= upper, f"lower must not be above upper, but {lower} is above {upper}")
    xp = namespace(x)
    slope = (lower + upper) / 2
    if training:
        slope = drawn(noise, seed, x, x.shape, lambda random: random.uniform(lower, upper, x.shape))
    return xp.where(x > 0, x, slope * x), lambda dy: (xp.where(x > 0, dy, slope * dy),)
