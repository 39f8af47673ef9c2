"""Elementwise activations, written to keep their relative accuracy far into both tails."""

from __future__ import annotations

import functools
import math

from layerdiff.reference.arrays import Array, erfc, namespace
from layerdiff.reference.definition import Result, op, require

SELU_ALPHA = 1.6732632423543772848170429916717
SELU_SCALE = 1.0507009873554804934193349852946
GELU_CUBIC = 0.044715
GELU_SLOPE = math.sqrt(2 / math.pi)
GELU_QUICK = 1.702


@functools.singledispatch  # dual numbers have a rule of their own for it, as frameworks do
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
def celu(x: Array, alpha: float = 1.0) -> Result:
    """x where x > 0, else α(exp(x/α) - 1). Unlike elu, it is smooth at 0 for every α."""
    require(alpha != 0, "alpha must not be 0")
    xp = namespace(x)
    negative = xp.minimum(x, 0) / alpha
    return xp.where(x > 0, x, alpha * xp.expm1(negative)), lambda dy: (xp.where(x > 0, dy, dy * xp.exp(negative)),)


@op
def selu(x: Array, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Result:
    """scale · elu(x, α), by default with the constants that keep unit variance. A kink at 0."""
    y, pullback = elu(x, alpha)
    return scale * y, lambda dy: pullback(scale * dy)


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
def gelu_sigmoid(x: Array, cubic: bool = False) -> Result:
    """x · σ(1.702x), also called quick gelu. With `cubic` it is x · σ(√(8/π)(x + 0.044715x³)), which is `gelu_tanh`."""
    if cubic:
        return gelu_tanh(x)
    gate, rest = logistic(GELU_QUICK * x)
    return _damped(x, gate), lambda dy: (dy * (gate + _damped(GELU_QUICK * x, gate * rest)),)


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
def log_sigmoid(x: Array) -> Result:
    """log σ(x) = -softplus(-x)."""
    y, pullback = softplus(-x, threshold=math.inf)
    return -y, pullback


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


@op
def mish(x: Array) -> Result:
    """x · tanh(softplus(x))."""
    soft, soft_pullback = softplus(x, threshold=math.inf)
    gate, gate_pullback = tanh(soft)
    (gate_slope,) = soft_pullback(*gate_pullback(namespace(x).ones_like(x)))
    return _damped(x, gate), lambda dy: (dy * (gate + _damped(x, gate_slope)),)


@op
def softsign(x: Array) -> Result:
    """x / (1 + |x|)."""
    xp = namespace(x)
    size = 1 + xp.abs(x)
    return xp.where(xp.isinf(x), xp.sign(x), x / size), lambda dy: (dy / size / size,)


@op
def squareplus(x: Array, b: float = 4.0) -> Result:
    """½(x + r) with r = √(x² + b). Where x < 0 that cancels, and is computed as ½b / (r - x). The slope is y / r."""
    require(b > 0, "b must be positive")
    xp = namespace(x)
    root = xp.hypot(x, math.sqrt(b))
    large = root / 2 + xp.abs(x) / 2
    y = xp.where(x < 0, b / 4 / large, large)
    return y, lambda dy: (dy * xp.where(x == xp.inf, 1, y / root),)


@op
def tanh_shrink(x: Array) -> Result:
    """x - tanh x, with slope tanh²x.

    Near 0 that cancels. There it is c · tanh x, by Lambert's tanh x = x / (1 + c) with c = x² / (3 + x² / (5 + …)).
    """
    xp = namespace(x)
    t, square, c = xp.tanh(x), x * x, 0
    for odd in range(21, 1, -2):
        c = square / (odd + c)
    return xp.where(square < 1, c * t, x - t), lambda dy: (dy * t * t,)


@op
def lisht(x: Array) -> Result:
    """x · tanh x."""
    xp = namespace(x)
    t = xp.tanh(x)
    return x * t, lambda dy: (dy * (t + _damped(x, xp.square(1 / xp.cosh(x)))),)


@op
def log_cosh(x: Array) -> Result:
    """log cosh x: near 0 as log(1 + 2sinh²(x/2)), and elsewhere as |x| + log(½ + ½exp(-2|x|))."""
    xp = namespace(x)
    near = xp.log1p(2 * xp.square(xp.sinh(x / 2)))
    far = xp.abs(x) + xp.log((1 + xp.exp(-2 * xp.abs(x))) / 2)
    return xp.where(xp.abs(x) < 2, near, far), lambda dy: (dy * xp.tanh(x),)


@op
def log1mexp(x: Array) -> Result:
    """log(1 - exp(-x)) for x ≥ 0. Each side of log 2 has its own form that does not cancel."""
    xp = namespace(x)
    e, rest = xp.exp(-x), -xp.expm1(-x)
    return xp.where(x < math.log(2), xp.log(rest), xp.log1p(-e)), lambda dy: (dy * e / rest,)


@op
def exponential(x: Array) -> Result:
    """exp x."""
    y = namespace(x).exp(x)
    return y, lambda dy: (dy * y,)
