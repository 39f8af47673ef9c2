"""Softmaxes, written to stay accurate when one logit dominates."""

from __future__ import annotations

from .arrays import Array, namespace
from .definition import Result, op, require


def _split(x: Array, dim: int) -> tuple[Array, Array, Array]:
    """x less its maximum; where the first maximum is; and Σexp over all the other elements."""
    require(-x.ndim <= dim < x.ndim, f"dim {dim} is out of range for an array of rank {x.ndim}")
    xp = namespace(x)
    shifted = x - x.max(axis=dim, keepdims=True) if x.size else x
    top = shifted == 0
    top = top & (xp.cumsum(top, axis=dim) == 1)
    return shifted, top, xp.where(top, 0, xp.exp(shifted)).sum(axis=dim, keepdims=True)


@op
def softmax(x: Array, dim: int = -1) -> Result:
    """p = exp(x) / Σexp(x) along dim. The pullback is p(g - Σpg)."""
    xp = namespace(x)
    shifted, top, others = _split(x, dim)
    p = xp.exp(shifted) / (1 + others)

    def pullback(dy: Array) -> tuple[Array]:
        # A constant added to g changes nothing, and this one removes the term that would cancel.
        g = xp.where(top, 0, dy - xp.where(top, dy, -xp.inf).max(axis=dim, keepdims=True)) if x.size else dy
        return (p * (g - (p * g).sum(axis=dim, keepdims=True)),)

    return p, pullback


@op
def log_softmax(x: Array, dim: int = -1) -> Result:
    """x - log Σexp(x) along dim. The pullback is g - pΣg."""
    xp = namespace(x)
    shifted, top, others = _split(x, dim)

    def pullback(dy: Array) -> tuple[Array]:
        p = xp.exp(shifted) / (1 + others)
        # At the maximum, g - pΣg is g(1 - p) - p·(the rest of g), and 1 - p is known without cancelling.
        rest = xp.where(top, 0, dy).sum(axis=dim, keepdims=True)
        return (xp.where(top, p * (dy * others - rest), dy - p * dy.sum(axis=dim, keepdims=True)),)

    return shifted - xp.log1p(others), pullback
