"""Regression by negative log-likelihood."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, broadcast, namespace, unbroadcast
from layerdiff.reference.branches import above
from layerdiff.reference.broadcasting import broadcasting, common_shape
from layerdiff.reference.definition import Result, op, require

from .loss_regression import elementwise

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _poisson(rate: Array, log_rate: Array, slope: Array, target: Array, full: bool, reduction: str) -> Result:
    """rate - target · log_rate, whose derivative in x is `slope`. If full, with Stirling's log(target!)."""
    xp = namespace(rate)
    losses, target_slope = rate - target * log_rate, -log_rate
    if full:
        log_target = xp.log(target)
        losses = losses + xp.where(target > 1, (target + 0.5) * log_target - target + HALF_LOG_TWO_PI, 0)
        target_slope = target_slope + xp.where(target > 1, log_target + 0.5 / target, 0)
    return elementwise(losses, reduction, slope, target_slope)


@op
@broadcasting("x", "target")
def poisson_loss(x: Array, target: Array, full: bool = False, eps: float = 1e-8, reduction: str = "mean") -> Result:
    """x - t log(x + eps), for a rate x and a count t. If full, t log t - t + ½log(2πt) is added where t > 1."""
    return _poisson(x, namespace(x).log(x + eps), 1 - target / (x + eps), target, full, reduction)


@op
@broadcasting("x", "target")
def log_poisson_loss(x: Array, target: Array, full: bool = False, reduction: str = "mean") -> Result:
    """exp(x) - tx, for a log rate x and a count t. If full, t log t - t + ½log(2πt) is added where t > 1."""
    rate = namespace(x).exp(x)
    return _poisson(rate, x, rate - target, target, full, reduction)


def aligned_variance(x: Array, var: Array) -> Array:
    """var in a shape that broadcasts to that of x."""
    aligned = var[..., None] if x.ndim and var.shape == x.shape[:-1] else var
    require(broadcast(aligned.shape, x.shape) == x.shape, f"var has shape {var.shape}, which does not fit {x.shape}")
    return aligned


@op
def gaussian_nll_loss(
    x: Array,
    target: Array,
    var: Array,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
    straight_through: bool = True,
) -> Result:
    """½(log v + (x - target)²/v) with v = max(var, eps), and ½log 2π more if full.

    var broadcasts to x, or lacks just its last axis. With straight_through, var gets the gradient of v even where it is
    below eps. Without, it gets none there, nor at the kink.
    """
    common_shape(x=x, target=target)
    xp = namespace(x)
    aligned = aligned_variance(x, var)
    v, error = xp.maximum(aligned, eps), x - target
    slope = error / v
    losses = 0.5 * (xp.log(v) + error * slope)
    var_slope = 0.5 * (1 / v - slope * slope)
    if not straight_through:
        var_slope = var_slope * above(aligned, eps)
    y, each_back = elementwise(losses + HALF_LOG_TWO_PI if full else losses, reduction, slope, var_slope)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dx, dvar = each_back(dy)
        dvar = unbroadcast(dvar, aligned.shape).reshape(var.shape)
        return unbroadcast(dx, x.shape), unbroadcast(-dx, target.shape), dvar

    return y, pullback
