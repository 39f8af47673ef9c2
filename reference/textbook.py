"""Standard algorithms: the formulas that textbooks and frameworks use, though they lose digits in places.

Each equals its op in exact arithmetic. The judge adds rounding noise to their steps to learn what a sound kernel may
lose. A formula known to be bad, such as a one-pass variance or an unshifted exp, does not belong here.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from . import activation
from .activation import GELU_CUBIC, GELU_SLOPE, SELU_ALPHA, SELU_SCALE
from .arrays import Array, erfc, namespace
from .attention import attend, scaled_dot_product_attention
from .definition import Function, Result, standard
from .loss import cross_entropy, huber_loss, regression, sparse_softmax_cross_entropy
from .normalization import batch_norm, channel_norm, layer_norm, mean_over, trailing_norm
from .recurrent import lstm, unroll_lstm
from .softmax import log_softmax, softmax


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


def _shift(x: Array, dim: int) -> Array:
    return x.max(axis=dim, keepdims=True) if x.size else x


def _log_sum_exp(x: Array, dim: int) -> Array:
    xp = namespace(x)
    return _shift(x, dim) + xp.log(xp.exp(x - _shift(x, dim)).sum(axis=dim, keepdims=True))


def _through_shift(dx: Array, x: Array, dim: int) -> Array:
    """Automatic differentiation also sends -Σdx, which is zero but for rounding, back through the maximum."""
    return namespace(x).where(x == _shift(x, dim), dx - dx.sum(axis=dim, keepdims=True), dx)


def _shifted_softmax(x: Array, dim: int) -> Array:
    e = namespace(x).exp(x - _shift(x, dim))
    return e / e.sum(axis=dim, keepdims=True)


@standard(softmax)
def softmax_by_shift(x: Array, dim: int) -> Result:
    p = _shifted_softmax(x, dim)
    return p, lambda dy: (p * (dy - (p * dy).sum(axis=dim, keepdims=True)),)


@standard(softmax)
def softmax_through_shift(x: Array, dim: int) -> Result:
    p, pullback = softmax_by_shift(x, dim)
    return p, lambda dy: (_through_shift(pullback(dy)[0], x, dim),)


@standard(softmax)
def softmax_from_log_sum_exp(x: Array, dim: int) -> Result:
    p = namespace(x).exp(x - _log_sum_exp(x, dim))
    return p, lambda dy: (p * (dy - (p * dy).sum(axis=dim, keepdims=True)),)


@standard(scaled_dot_product_attention)
def flash_attention(dropout_p: float, **arguments: Any) -> Result:
    """The backward pass rebuilds p from the saved logsumexp, and takes Σpg from the output."""

    def rebuild(logits: Array) -> Array:
        xp = namespace(logits)
        # The exponent is at most 0 but for rounding. The cap keeps a wild error finite, and so counted.
        return xp.exp(xp.minimum(logits - _log_sum_exp(logits, -1), 30))

    return attend(softmax_by_shift, **arguments, rebuild=rebuild)


@standard(log_softmax)
def log_softmax_from_log_sum_exp(x: Array, dim: int) -> Result:
    y = x - _log_sum_exp(x, dim)
    return y, lambda dy: (dy - namespace(x).exp(y) * dy.sum(axis=dim, keepdims=True),)


@standard(log_softmax)
def log_softmax_through_shift(x: Array, dim: int) -> Result:
    xp = namespace(x)
    shifted = x - _shift(x, dim)
    y = shifted - xp.log(xp.exp(shifted).sum(axis=dim, keepdims=True))
    return y, lambda dy: (_through_shift(dy - xp.exp(y) * dy.sum(axis=dim, keepdims=True), x, dim),)


def normalize_folded(x: Array, axes: tuple[int, ...], eps: float, center: bool) -> Result:
    """Two-pass statistics, folded into one multiply and add for each element: a·x + c, and a·dy + b·x + c."""
    mean = mean_over(x, axes)
    variance = mean_over((x - mean) * (x - mean), axes)
    a = 1 / namespace(x).sqrt(variance + eps)

    def pullback(dy: Array) -> tuple[Array]:
        b = (mean_over(dy, axes) * mean - mean_over(dy * x, axes)) * a * a * a
        return (a * dy + b * x - (b * mean + mean_over(dy, axes) * a),)

    return (a * x - a * mean, mean, variance), pullback


@standard(layer_norm)
def layer_norm_folded(x: Array, normalized_shape: Any, weight: Array, bias: Array, eps: float) -> Result:
    return trailing_norm(normalize_folded, x, normalized_shape, weight, bias, eps, center=True)


@standard(batch_norm)
def batch_norm_folded(x: Array, weight: Array | None, bias: Array | None, **others: Any) -> Result:
    """Scale and shift are folded too: y = a·x + (bias - a·mean), and dweight comes from Σdy·x and Σdy."""
    (_, *state), unfolded_back = channel_norm(normalize_folded, x, weight=weight, bias=bias, **others)
    axes, shape = (0, *range(2, x.ndim)), (x.shape[1],) + (1,) * (x.ndim - 2)
    mean, variance = others["running_mean"], others["running_var"]
    if others["training"]:
        mean = mean_over(x, axes).reshape(x.shape[1])
        variance = mean_over((x - mean.reshape(shape)) ** 2, axes).reshape(x.shape[1])
    inverse = 1 / namespace(x).sqrt(variance + others["eps"])
    a = inverse if weight is None else inverse * weight
    shift = -a * mean if bias is None else bias - a * mean

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array | None, ...]:
        *before, _, dbias = unfolded_back(cotangents)
        dy = cotangents[0]
        dweight = None if weight is None else ((dy * x).sum(axis=axes) - mean * dy.sum(axis=axes)) * inverse
        return (*before, dweight, dbias)

    return (a.reshape(shape) * x + shift.reshape(shape), *state), pullback


@standard(huber_loss)
def huber_by_clipping(x: Array, target: Array, weight: Array | None, reduction: str, delta: float) -> Result:
    """½q² + δ(|e| - q) with q = min(|e|, δ), differentiated term by term: inside, δ is added and taken away."""
    xp = namespace(x)
    error = x - target
    size = xp.abs(error)
    inner = xp.minimum(size, delta)
    slope = xp.sign(error) * (delta + xp.where(size < delta, inner - delta, 0))
    return regression(0.5 * inner * inner + delta * (size - inner), slope, weight, reduction, by_weight=False)


def _attention(normalize: Function, dropout_p: float, **arguments: Any) -> Result:
    return attend(normalize, **arguments)


for _sigmoid, _tanh in ((sigmoid_by_exp, tanh_by_sigmoid), (sigmoid_by_tanh, tanh_from_output)):
    standard(activation.silu)(functools.partial(_silu, _sigmoid))
    standard(lstm)(functools.partial(unroll_lstm, _sigmoid, _tanh))
for _softmax in (softmax_through_shift, softmax_from_log_sum_exp):
    standard(scaled_dot_product_attention)(functools.partial(_attention, _softmax))
for _log_softmax in (log_softmax_from_log_sum_exp, log_softmax_through_shift):
    standard(sparse_softmax_cross_entropy)(functools.partial(cross_entropy, _log_softmax))
