"""Regression losses."""

from __future__ import annotations

from .arrays import Array, namespace
from .definition import Result, op, require, require_shape
from .reduction import reduce


def regression(losses: Array, slope: Array, weight: Array | None, reduction: str, by_weight: bool) -> Result:
    """Weigh and reduce losses of x - target, whose derivative is `slope`."""
    require_shape("weight", weight, losses.shape)
    count = weight.sum() if by_weight and weight is not None else losses.size
    y, reduce_back = reduce(losses if weight is None else weight * losses, reduction, count)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dlosses, dcount = reduce_back(dy)
        dx = dlosses * slope if weight is None else dlosses * weight * slope
        return dx, -dx, dlosses * losses + (dcount if by_weight else 0)

    return y, pullback


@op
def mse_loss(x: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Result:
    """(x - target)². The weighted mean divides by the sum of the weights."""
    require_shape("target", target, x.shape)
    error = x - target
    return regression(error * error, 2 * error, weight, reduction, by_weight=True)


@op
def huber_loss(
    x: Array, target: Array, reduction: str = "mean", delta: float = 1.0, weight: Array | None = None
) -> Result:
    """½e² where |e| ≤ δ, else δ(|e| - ½δ), for e = x - target. The weighted mean divides by the number of elements."""
    require_shape("target", target, x.shape)
    require(delta > 0, f"delta must be positive, not {delta}")
    xp = namespace(x)
    error = x - target
    slope = xp.clip(error, -delta, delta)
    return regression(slope * (error - 0.5 * slope), slope, weight, reduction, by_weight=False)
