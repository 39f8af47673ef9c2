"""Activations, as textbooks write them."""

from __future__ import annotations

import functools
import math

from .. import activation
from ..activation import GELU_CUBIC, GELU_SLOPE, SELU_ALPHA, SELU_SCALE
from ..arrays import Array, erfc, namespace
from ..definition import Function, Result, standard


@standard(activation.sigmoid)
def sigmoid_by_exp(x: Array) -> Result:
    y = 1 / (1 + namespace(x).exp(-x))
    return y, lambda dy: (dy * y * (1 - y),)


@standard(activation.sigmoid)
def sigmoid_by_tanh(x: Array) -> Result:
    y = 0.5 + 0.5 * namespace(x).tanh(0.5 * x)
    return y, lambda dy: (dy * y * (1 - y),)


@standard(activation.tanh)
def tanh_from_output(x: Array) -> Result:
    y = namespace(x).tanh(x)
    return y, lambda dy: (dy * (1 - y * y),)


@standard(activation.tanh)
def tanh_by_sigmoid(x: Array) -> Result:
    y = 2 / (1 + namespace(x).exp(-2 * x)) - 1
    return y, lambda dy: (dy * (1 - y * y),)


@standard(activation.hard_sigmoid)
def hard_sigmoid_by_slope(x: Array) -> Result:
    xp = namespace(x)
    return xp.clip(x / 6 + 0.5, 0, 1), lambda dy: (xp.where(xp.abs(x) < 3, dy / 6, 0),)


@standard(activation.elu)
def elu_by_exp(x: Array, alpha: float) -> Result:
    xp = namespace(x)
    y = xp.where(x > 0, x, alpha * (xp.exp(xp.minimum(x, 0)) - 1))
    return y, lambda dy: (xp.where(x > 0, dy, dy * (y + alpha)),)


@standard(activation.selu)
def selu_by_exp(x: Array) -> Result:
    y, pullback = elu_by_exp(x, SELU_ALPHA)
    return SELU_SCALE * y, lambda dy: pullback(SELU_SCALE * dy)


@standard(activation.gelu_tanh)
def gelu_by_tanh(x: Array) -> Result:
    t = namespace(x).tanh(GELU_SLOPE * (x + GELU_CUBIC * x * x * x))
    slope = 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * GELU_SLOPE * (1 + 3 * GELU_CUBIC * x * x)
    return 0.5 * x * (1 + t), lambda dy: (dy * slope,)


@standard(activation.gelu)
def gelu_by_erf(x: Array, approximate: str) -> Result:
    if approximate == "tanh":
        return gelu_by_tanh(x)
    xp = namespace(x)
    erf = xp.sign(x) * (1 - erfc(xp.abs(x) / math.sqrt(2)))
    cdf = 0.5 * (1 + erf)
    return x * cdf, lambda dy: (dy * (cdf + x * xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)),)


def _silu(sigmoid: Function, x: Array) -> Result:
    gate, _ = sigmoid(x)
    return x * gate, lambda dy: (dy * gate * (1 + x * (1 - gate)),)


@standard(activation.softplus)
def softplus_by_log(x: Array, beta: float, threshold: float) -> Result:
    xp = namespace(x)
    z = beta * x
    y = xp.maximum(z, 0) + xp.log(1 + xp.where(z > threshold, 0, xp.exp(-xp.abs(z))))
    return y / beta, lambda dy: (dy * xp.exp(z - y),)


@standard(activation.softplus)
def softplus_from_output(x: Array, beta: float, threshold: float) -> Result:
    xp = namespace(x)
    y, _ = activation.softplus(x, beta, threshold)
    return y, lambda dy: (xp.where(beta * x > threshold, dy, dy * (1 - xp.exp(-beta * y))),)


for _sigmoid in (sigmoid_by_exp, sigmoid_by_tanh):
    standard(activation.silu)(functools.partial(_silu, _sigmoid))
