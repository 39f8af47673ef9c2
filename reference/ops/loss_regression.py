"""Regression losses."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above, sign
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.reduction import reduce


def elementwise(losses: Array, reduction: str, *slopes: Array) -> Result:
    """Reduce losses that each depend on one element of each tensor, given their derivatives in those."""
    y, reduce_back = reduce(losses, reduction, losses.size)
    return y, lambda dy: tuple(reduce_back(dy)[0] * slope for slope in slopes)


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
@broadcasting("x", "target")
def mse_loss(x: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Result:
    """(x - target)². The weighted mean divides by the sum of the weights."""
    error = x - target
    return regression(error * error, 2 * error, weight, reduction, by_weight=True)


@op
@broadcasting("x", "target")
def huber_loss(
    x: Array, target: Array, reduction: str = "mean", delta: float = 1.0, weight: Array | None = None
) -> Result:
    """½e² where |e| ≤ δ, else δ(|e| - ½δ), for e = x - target. The weighted mean divides by the number of elements."""
    require(delta > 0, f"delta must be positive, not {delta}")
    xp = namespace(x)
    error = x - target
    slope = xp.clip(error, -delta, delta)
    return regression(slope * (error - 0.5 * slope), slope, weight, reduction, by_weight=False)


@op
@broadcasting("x", "target")
def l1_loss(x: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Result:
    """|x - target|. A kink at 0, where the slope is taken as 0. The weighted mean divides by the sum of the weights."""
    return regression(namespace(x).abs(x - target), sign(x, target), weight, reduction, by_weight=True)


@op
def l2_loss(x: Array, target: Array | None = None, reduction: str = "mean") -> Result:
    """½(x - target)², which is half of `mse_loss`. No target is a target of 0."""
    require_shape("target", target, x.shape)
    error = x if target is None else x - target
    return elementwise(0.5 * error * error, reduction, error, -error)


@op
@broadcasting("x", "target")
def smooth_l1_loss(x: Array, target: Array, reduction: str = "mean", beta: float = 1.0) -> Result:
    """½e²/β where |e| ≤ β, else |e| - ½β, for e = x - target. That is `huber_loss` over β, or `l1_loss` if β = 0."""
    require(beta >= 0, f"beta must not be negative, but is {beta}")
    error = x - target
    inner = namespace(x).clip(error, -beta, beta)
    slope = inner / beta if beta else sign(x, target)
    return elementwise(slope * (error - 0.5 * inner), reduction, slope, -slope)


@op
def log_cosh_loss(x: Array, target: Array, reduction: str = "mean") -> Result:
    """log cosh e, for e = x - target: about ½e² near 0, and |e| - log 2 far from it."""
    require_shape("target", target, x.shape)
    xp = namespace(x)
    error = x - target
    size, slope = xp.abs(error), xp.tanh(error)
    near = -0.5 * xp.log1p(-slope * slope)  # cosh² = 1 / (1 - tanh²)
    far = size + xp.log1p(0.5 * xp.expm1(-2 * size))
    return elementwise(xp.where(size < 1, near, far), reduction, slope, -slope)


@op
def msle_loss(
    x: Array, target: Array, reduction: str = "mean", eps: float = 1e-7, offset: float = 1.0, clamp: bool = True
) -> Result:
    """(log(offset + x) - log(offset + target))². If `clamp`, both are first raised to eps, where the slope is 0."""
    require_shape("target", target, x.shape)
    require(eps + offset > 0, f"eps + offset must be positive, not {eps + offset}")
    xp, eps = namespace(x), eps if clamp else -math.inf
    a, b = xp.maximum(x, eps), xp.maximum(target, eps)
    error = xp.sign(a - b) * xp.log1p(xp.abs(a - b) / (offset + xp.minimum(a, b)))  # no two logarithms to cancel
    slopes = 2 * error * above(x, eps) / (offset + a), -2 * error * above(target, eps) / (offset + b)
    return elementwise(error * error, reduction, *slopes)


@op
def mape_loss(x: Array, target: Array, reduction: str = "mean", eps: float = 1e-7) -> Result:
    """100 |x - target| / max(|target|, eps). At its kinks, the slopes of |·| and max are taken as 0."""
    require_shape("target", target, x.shape)
    require(eps >= 0, f"eps must not be negative, but is {eps}")
    xp = namespace(x)
    scale = xp.maximum(xp.abs(target), eps)
    losses = 100 * xp.abs(x - target) / scale
    slope = 100 * sign(x, target) / scale
    scale_slope = xp.sign(target) * above(xp.abs(target), eps)
    return elementwise(losses, reduction, slope, -slope - scale_slope * losses / scale)
