"""Regression losses, as frameworks compose them."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import above
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.activation import logistic
from layerdiff.reference.ops.loss_regression import (
    elementwise,
    huber_loss,
    log_cosh_loss,
    mape_loss,
    msle_loss,
    regression,
)


def held_like(x: Array, constant: float) -> Array:
    """A constant in the dtype of x. A small one is subnormal in float16, and keeps few digits."""
    return namespace(x).zeros_like(x, shape=()) + constant


@standard(huber_loss)
@broadcasting("x", "target")
def huber_by_clipping(x: Array, target: Array, weight: Array | None, reduction: str, delta: float) -> Result:
    """½q² + δ(|e| - q) with q = min(|e|, δ), differentiated term by term: inside, δ is added and taken away."""
    xp = namespace(x)
    error = x - target
    size = xp.abs(error)
    inner = xp.minimum(size, delta)
    slope = xp.sign(error) * (delta + xp.where(size < delta, inner - delta, 0))
    return regression(0.5 * inner * inner + delta * (size - inner), slope, weight, reduction, by_weight=False)


@standard(log_cosh_loss)
def log_cosh_by_log_add_exp(x: Array, target: Array, reduction: str) -> Result:
    """log(exp(e) + exp(-e)) - log 2, shifted by |e|, and differentiated from its result."""
    xp = namespace(x)
    error = x - target
    total = xp.abs(error) + xp.log1p(xp.exp(-2 * xp.abs(error)))
    slope = xp.exp(error - total) - xp.exp(-error - total)
    return elementwise(total - math.log(2), reduction, slope, -slope)


@standard(log_cosh_loss)
def log_cosh_by_softplus(x: Array, target: Array, reduction: str) -> Result:
    """e + softplus(-2e) - log 2."""
    xp = namespace(x)
    error = x - target
    softplus = xp.maximum(-2 * error, 0) + xp.log1p(xp.exp(-2 * xp.abs(error)))
    slope = 1 - 2 * logistic(-2 * error)[0]
    return elementwise(error + softplus - math.log(2), reduction, slope, -slope)


@standard(msle_loss)
def msle_by_two_logs(x: Array, target: Array, reduction: str, eps: float, offset: float, clamp: bool) -> Result:
    xp, eps = namespace(x), eps if clamp else -math.inf
    a, b = xp.maximum(x, eps) + offset, xp.maximum(target, eps) + offset
    error = xp.log(a) - xp.log(b)
    return elementwise(error * error, reduction, 2 * error * above(x, eps) / a, -2 * error * above(target, eps) / b)


@standard(mape_loss)
def mape_with_rounded_eps(x: Array, target: Array, reduction: str, eps: float) -> Result:
    return mape_loss(x, target, reduction, held_like(target, eps))
