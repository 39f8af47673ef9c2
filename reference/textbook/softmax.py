"""Softmaxes, shifted by the maximum or by the logsumexp."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, namespace, unbroadcast
from layerdiff.reference.axes import Dims, axes_of
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops.softmax import (
    log_count,
    log_softmax,
    logmeanexp,
    logsumexp,
    simplex_projection,
    softmax,
    softmin,
    sparsemax,
)


def _shift(x: Array, dim: int) -> Array:
    return x.max(axis=dim, keepdims=True) if x.size else x


def log_sum_exp(x: Array, dim: int) -> Array:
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
def softmax_by_quotient_rule(x: Array, dim: int) -> Result:
    """As automatic differentiation takes e / Σe, which squares the sum."""
    e = namespace(x).exp(x - _shift(x, dim))
    total = e.sum(axis=dim, keepdims=True)
    return e / total, lambda dy: (e * (dy / total - (dy * e).sum(axis=dim, keepdims=True) / (total * total)),)


@standard(softmax)
def softmax_from_log_sum_exp(x: Array, dim: int) -> Result:
    p = namespace(x).exp(x - log_sum_exp(x, dim))
    return p, lambda dy: (p * (dy - (p * dy).sum(axis=dim, keepdims=True)),)


@standard(log_softmax)
def log_softmax_from_log_sum_exp(x: Array, dim: int) -> Result:
    y = x - log_sum_exp(x, dim)
    return y, lambda dy: (dy - namespace(x).exp(y) * dy.sum(axis=dim, keepdims=True),)


@standard(log_softmax)
def log_softmax_through_shift(x: Array, dim: int) -> Result:
    xp = namespace(x)
    shifted = x - _shift(x, dim)
    y = shifted - xp.log(xp.exp(shifted).sum(axis=dim, keepdims=True))
    return y, lambda dy: (_through_shift(dy - xp.exp(y) * dy.sum(axis=dim, keepdims=True), x, dim),)


def _softmin(algorithm: Function, x: Array, dim: int) -> Result:
    p, pullback = algorithm(-x, dim)
    return p, lambda dy: pullback(-dy)


for _algorithm in (softmax_by_shift, softmax_through_shift, softmax_from_log_sum_exp):
    standard(softmin)(functools.partial(_softmin, _algorithm))

standard(sparsemax)(simplex_projection)  # as it was published


@standard(logsumexp)
def logsumexp_by_shift(x: Array, dim: Dims, keepdim: bool, weight: Array | None, mask: Array | None) -> Result:
    """Its slope is exp(x - y), from the saved output."""
    xp, axes = namespace(x), axes_of(x, dim)
    w = 1 if weight is None else weight
    kept = x if mask is None else xp.where(mask, x, -xp.inf)
    counted = kept if weight is None else xp.where(weight != 0, kept, -xp.inf)
    top = counted.max(axis=axes, keepdims=True) if x.size else 0
    top = top if mask is None or not x.size else xp.where(top == -xp.inf, 0, top)  # if the mask leaves nothing
    y = top + xp.log((w * xp.exp(counted - top)).sum(axis=axes, keepdims=True))

    def pullback(dy: Array) -> tuple[Array, Array | None, None]:
        dw = dy.reshape(y.shape) * xp.exp(kept - y)
        dw = dw if mask is None else xp.where(mask, dw, 0)
        return dw * w, None if weight is None else unbroadcast(dw, weight.shape), None

    return y if keepdim else y.squeeze(axes), pullback


@standard(logmeanexp)
def logmeanexp_by_shift(x: Array, dim: Dims, keepdim: bool, mask: Array | None) -> Result:
    total, pullback = logsumexp_by_shift(x, dim, keepdim, None, mask)
    return total - log_count(x, dim, mask).reshape(total.shape), lambda dy: (pullback(dy)[0], None)
