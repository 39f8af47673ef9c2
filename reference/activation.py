"""Elementwise activations, written to keep their relative accuracy far into both tails."""

from __future__ import annotations

import math

from .arrays import Array, erfc, namespace
from .definition import Result, op, require

SELU_ALPHA = 1.6732632423543772848170429916717
SELU_SCALE = 1.0507009873554804934193349852946
GELU_CUBIC = 0.044715
GELU_SLOPE = math.sqrt(2 / math.pi)


def logistic(x: Array) -> tuple[Array, Array]:
    """σ(x) and σ(-x). The second is 1 - σ(x) without the cancellation."""
    xp = namespace(x)
    e = xp.exp(-xp.abs(x))
    large, small = 1 / (1 + e), e / (1 + e)
    return xp.where(x >= 0, large, small), xp.where(x >= 0, small, large)


def _damped(growth: Array, decay: Array) -> Array:
    """growth · decay, where the decay is exponential and so wins at infinity."""
    return namespace(decay).where(decay == 0, 0, growth * decay)


@op
def relu(x: Array) -> Result:
    """max(x, 0). A kink at 0, where the slope is taken as 0."""
    xp = namespace(x)
    return xp.maximum(x, 0), lambda dy: (xp.where(x > 0, dy, 0),)


@op
def leaky_relu(x: Array, negative_slope: float = 0.01) -> Result:
    """x where x > 0, else negative_slope · x. A kink at 0, where the slope is taken from the left."""
    xp = namespace(x)
    return xp.where(x > 0, x, negative_slope * x), lambda dy: (xp.where(x > 0, dy, negative_slope * dy),)


@op
def elu(x: Array, alpha: float = 1.0) -> Result:
    """x where x > 0, else α(exp(x) - 1). A kink at 0 unless α = 1; the slope is taken from the left."""
    xp = namespace(x)
    negative = xp.minimum(x, 0)
    y = xp.where(x > 0, x, alpha * xp.expm1(negative))
    return y, lambda dy: (xp.where(x > 0, dy, dy * alpha * xp.exp(negative)),)


@op
def selu(x: Array) -> Result:
    """λ · elu(x, α), with the constants that keep unit variance. A kink at 0."""
    y, pullback = elu(x, SELU_ALPHA)
    return SELU_SCALE * y, lambda dy: pullback(SELU_SCALE * dy)


@op
def gelu(x: Array, approximate: str = "none") -> Result:
    """x · Φ(x), with Φ the normal distribution function; or `gelu_tanh` if approximate is "tanh"."""
    require(approximate in ("none", "tanh"), f"approximate must be 'none' or 'tanh', not {approximate!r}")
    if approximate == "tanh":
        return gelu_tanh(x)
    cdf = 0.5 * erfc(-x / math.sqrt(2))
    density = namespace(x).exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return _damped(x, cdf), lambda dy: (dy * (cdf + _damped(x, density)),)


@op
def gelu_tanh(x: Array) -> Result:
    """½x(1 + tanh u) with u = √(2/π)(x + 0.044715x³), computed as x · σ(2u)."""
    gate, rest = logistic(2 * GELU_SLOPE * (x + GELU_CUBIC * x * x * x))
    inner_slope = 2 * GELU_SLOPE * (1 + 3 * GELU_CUBIC * x * x)
    return _damped(x, gate), lambda dy: (dy * (gate + _damped(x * inner_slope, gate * rest)),)


@op
def silu(x: Array) -> Result:
    """x · σ(x), also called swish."""
    gate, rest = logistic(x)
    return _damped(x, gate), lambda dy: (dy * (gate + _damped(x, gate * rest)),)


@op
def sigmoid(x: Array) -> Result:
    """σ(x) = 1 / (1 + exp(-x))."""
    y, rest = logistic(x)
    return y, lambda dy: (dy * y * rest,)


@op
def hard_sigmoid(x: Array) -> Result:
    """x/6 + ½, clipped to [0, 1]. Kinks at ±3, where the slope is taken as 0."""
    xp = namespace(x)
    return xp.clip((x + 3) / 6, 0, 1), lambda dy: (xp.where(xp.abs(x) < 3, dy / 6, 0),)


@op
def tanh(x: Array) -> Result:
    """The hyperbolic tangent. Its slope 1 - y² is computed as 1 / cosh²x."""
    xp = namespace(x)
    return xp.tanh(x), lambda dy: (dy * xp.square(1 / xp.cosh(x)),)


@op
def softplus(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Result:
    """log(1 + exp(βx)) / β, and x itself where βx > threshold."""
    require(beta != 0, "beta must not be 0")
    xp = namespace(x)
    z = beta * x
    y = xp.where(z > threshold, x, (xp.maximum(z, 0) + xp.log1p(xp.exp(-xp.abs(z)))) / beta)
    return y, lambda dy: (xp.where(z > threshold, dy, dy * logistic(z)[0]),)
