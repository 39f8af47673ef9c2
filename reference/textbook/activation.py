"""Activations, as textbooks write them."""

from __future__ import annotations

import functools
import math

from layerdiff.reference.arrays import Array, erfc, namespace
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops import activation, activation_axis, activation_piecewise
from layerdiff.reference.ops.activation import GELU_CUBIC, GELU_QUICK, GELU_SLOPE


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


@standard(activation.elu)
def elu_by_expm1(x: Array, alpha: float) -> Result:
    """Its second derivative comes from the saved result too."""
    xp = namespace(x)
    rise = xp.expm1(xp.minimum(x, 0))
    return xp.where(x > 0, x, alpha * rise), lambda dy: (xp.where(x > 0, dy, dy * alpha * (rise + 1)),)


def _selu(elu: Function, x: Array, alpha: float, scale: float) -> Result:
    y, pullback = elu(x, alpha)
    return scale * y, lambda dy: pullback(scale * dy)


@standard(activation.celu)
def celu_by_exp(x: Array, alpha: float) -> Result:
    """The pullback follows the chain rule step by step, so dy · α may underflow."""
    xp = namespace(x)
    z = xp.minimum(x, 0) / alpha
    y = xp.where(x > 0, x, alpha * (xp.exp(z) - 1))
    return y, lambda dy: (xp.where(x > 0, dy, dy * alpha * (xp.expm1(z) + 1) / alpha),)


@standard(activation_piecewise.hard_swish)
def hard_swish_by_product(x: Array) -> Result:
    gate, pullback = hard_sigmoid_by_slope(x)
    return x * gate, lambda dy: (dy * gate + pullback(dy * x)[0],)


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


def _gelu_sigmoid(sigmoid: Function, x: Array, cubic: bool) -> Result:
    z = 2 * GELU_SLOPE * (x + GELU_CUBIC * x * x * x) if cubic else GELU_QUICK * x
    inner_slope = 2 * GELU_SLOPE * (1 + 3 * GELU_CUBIC * x * x) if cubic else GELU_QUICK
    gate, pullback = sigmoid(z)
    return x * gate, lambda dy: (dy * gate + pullback(dy * x)[0] * inner_slope,)


def _log_sigmoid(softplus: Function, x: Array) -> Result:
    y, pullback = softplus(-x, 1, math.inf)
    return -y, pullback


def _mish(softplus: Function, x: Array) -> Result:
    soft, soft_pullback = softplus(x, 1, math.inf)
    gate, gate_pullback = tanh_from_output(soft)
    return x * gate, lambda dy: (dy * gate + soft_pullback(*gate_pullback(dy * x))[0],)


@standard(activation.softsign)
def softsign_by_quotient(x: Array) -> Result:
    size = 1 + namespace(x).abs(x)
    return x / size, lambda dy: (dy / size - dy / size / size * namespace(x).abs(x),)


@standard(activation.squareplus)
def squareplus_by_sum(x: Array, b: float) -> Result:
    root = namespace(x).sqrt(x * x + b)
    return (x + root) / 2, lambda dy: (dy / 2 + dy / 2 * x / root,)


@standard(activation.tanh_shrink)
def tanh_shrink_by_difference(x: Array) -> Result:
    t, pullback = tanh_from_output(x)
    return x - t, lambda dy: (dy - pullback(dy)[0],)


@standard(activation.lisht)
def lisht_by_product(x: Array) -> Result:
    t, pullback = tanh_from_output(x)
    return x * t, lambda dy: (dy * t + pullback(dy * x)[0],)


@standard(activation.log_cosh)
def log_cosh_by_softplus(x: Array) -> Result:
    soft, pullback = softplus_by_log(-2 * x, 1, math.inf)
    return x + soft - math.log(2), lambda dy: (dy - 2 * pullback(dy)[0],)


for _elu in (elu_by_exp, elu_by_expm1):
    standard(activation.selu)(functools.partial(_selu, _elu))

for _sigmoid in (sigmoid_by_exp, sigmoid_by_tanh):
    standard(activation.silu)(functools.partial(_silu, _sigmoid))
    standard(activation.gelu_sigmoid)(functools.partial(_gelu_sigmoid, _sigmoid))
    standard(activation_axis.glu)(functools.partial(activation_axis.gated, _sigmoid))

for _softplus in (softplus_by_log, softplus_from_output):
    standard(activation.log_sigmoid)(functools.partial(_log_sigmoid, _softplus))
    standard(activation.mish)(functools.partial(_mish, _softplus))
