"""Likelihood losses, differentiated term by term. In float16 a small cotangent may then underflow on the way."""

from __future__ import annotations

import math
from typing import Any

from layerdiff.reference.arrays import Array, namespace, unbroadcast
from layerdiff.reference.branches import above
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.loss_likelihood import (
    HALF_LOG_TWO_PI,
    aligned_variance,
    gaussian_nll_loss,
    log_poisson_loss,
    poisson_loss,
)
from layerdiff.reference.reduction import reduce

from .loss_regression import held_like


def _poisson(rate: Array, log_rate: Array, target: Array, full: bool, reduction: str) -> Result:
    """The pullback gives the gradients of all three."""
    xp = namespace(rate)
    stirling = target * xp.log(target) - target + 0.5 * xp.log(2 * math.pi * target)
    added = (target > 1) & full
    y, reduce_back = reduce(rate - target * log_rate + xp.where(added, stirling, 0), reduction, rate.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        g, _ = reduce_back(dy)
        dstirling = g * xp.log(target) + g * target / target - g + 0.5 * g / (2 * math.pi * target) * (2 * math.pi)
        return g, -g * target, xp.where(added, dstirling, 0) - g * log_rate

    return y, pullback


@standard(poisson_loss)
@broadcasting("x", "target")
def poisson_by_terms(x: Array, eps: float, **others: Any) -> Result:
    y, poisson_back = _poisson(x, namespace(x).log(x + eps), **others)

    def pullback(dy: Array) -> tuple[Array, Array]:
        drate, dlog_rate, dtarget = poisson_back(dy)
        return drate + dlog_rate / (x + eps), dtarget

    return y, pullback


@standard(log_poisson_loss)
@broadcasting("x", "target")
def log_poisson_by_terms(x: Array, **others: Any) -> Result:
    rate = namespace(x).exp(x)
    y, poisson_back = _poisson(rate, x, **others)

    def pullback(dy: Array) -> tuple[Array, Array]:
        drate, dlog_rate, dtarget = poisson_back(dy)
        return drate * rate + dlog_rate, dtarget

    return y, pullback


@standard(gaussian_nll_loss)
def gaussian_nll_by_terms(
    x: Array, target: Array, var: Array, full: bool, eps: float, reduction: str, straight_through: bool
) -> Result:
    xp = namespace(x)
    aligned = aligned_variance(x, var)
    v, error = xp.maximum(aligned, held_like(var, eps)), x - target
    square = error * error
    y, reduce_back = reduce(0.5 * (xp.log(v) + square / v) + full * HALF_LOG_TWO_PI, reduction, error.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        g = 0.5 * reduce_back(dy)[0]
        dx, dv = g / v * (2 * error), g / v - g * square / (v * v)
        dvar = unbroadcast(dv if straight_through else dv * above(aligned, eps), aligned.shape)
        return unbroadcast(dx, x.shape), unbroadcast(-dx, target.shape), dvar.reshape(var.shape)

    return y, pullback
