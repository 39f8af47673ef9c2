"""Softmaxes, shifted by the maximum or by the logsumexp."""

from __future__ import annotations

from ..arrays import Array, namespace
from ..definition import Result, standard
from ..softmax import log_softmax, softmax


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
