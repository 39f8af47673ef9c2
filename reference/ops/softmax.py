"""Softmaxes, written to stay accurate when one logit dominates."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Added, Array, broadcast, namespace, unbroadcast
from layerdiff.reference.axes import Dims, axes_of, require_dim
from layerdiff.reference.branches import above
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.hiding import hiding


def _split(x: Array, dim: int) -> tuple[Array, Array, Array]:
    """x less its maximum; where the first maximum is; and Σexp over all the other elements."""
    require_dim(x, dim)
    xp = namespace(x)
    peak = x.max(axis=dim, keepdims=True) if x.size else x
    shifted, top = x - peak, (x == peak) & xp.isfinite(peak)
    top = top & (xp.cumsum(top, axis=dim) == 1)
    return shifted, top, xp.where(top, 0, xp.exp(shifted)).sum(axis=dim, keepdims=True)


@op
@hiding(x=-math.inf, in_output=True)
def softmax(x: Array, dim: int = -1, where: Added | None = None) -> Result:
    """p = exp(x) / Σexp(x) along dim, among the elements that `where` keeps. The pullback is p(g - Σpg)."""
    xp = namespace(x)
    shifted, top, others = _split(x, dim)
    p = xp.exp(shifted) / (1 + others)

    def pullback(dy: Array) -> tuple[Array]:
        # A constant added to g changes nothing, and this one removes the term that would cancel.
        g = xp.where(top, 0, dy - xp.where(top, dy, -xp.inf).max(axis=dim, keepdims=True)) if x.size else dy
        return (p * (g - (p * g).sum(axis=dim, keepdims=True)),)

    return p, pullback


@op
@hiding(x=-math.inf, in_output=True)
def log_softmax(x: Array, dim: int = -1, where: Added | None = None) -> Result:
    """x - log Σexp(x) along dim, or -inf for what `where` does not keep. The pullback is g - pΣg."""
    xp = namespace(x)
    shifted, top, others = _split(x, dim)

    def pullback(dy: Array) -> tuple[Array]:
        p = xp.exp(shifted) / (1 + others)
        # At the maximum, g - pΣg is g(1 - p) - p·(the rest of g), and 1 - p is known without cancelling.
        rest = xp.where(top, 0, dy).sum(axis=dim, keepdims=True)
        return (xp.where(top, p * (dy * others - rest), dy - p * dy.sum(axis=dim, keepdims=True)),)

    return shifted - xp.log1p(others), pullback


@op
def softmin(x: Array, dim: int = -1) -> Result:
    """softmax(-x) along dim."""
    p, pullback = softmax(-x, dim)
    return p, lambda dy: pullback(-dy)


def simplex_threshold(x: Array, dim: int) -> Array:
    """The τ at which Σmax(x - τ, 0) is 1: the largest, over k, of (the sum of the k largest elements - 1) / k."""
    xp = namespace(x)
    descending = -xp.sort(-xp.moveaxis(x, dim, -1), axis=-1)
    candidates = (xp.cumsum(descending, axis=-1) - 1) / xp.arange(1, x.shape[dim] + 1)
    return xp.moveaxis(candidates.max(axis=-1, keepdims=True), -1, dim)


def simplex_projection(x: Array, dim: int) -> Result:
    """`sparsemax` without its shift."""
    if not x.size:
        return x, lambda dy: (dy,)
    tau = simplex_threshold(x, dim)

    def pullback(dy: Array) -> tuple[Array]:
        support = above(x, tau)
        return (support * (dy - (support * dy).sum(axis=dim, keepdims=True) / support.sum(axis=dim, keepdims=True)),)

    return namespace(x).maximum(x - tau, 0), pullback


@op
def sparsemax(x: Array, dim: int = -1) -> Result:
    """The nearest probabilities to x along dim: max(x - τ, 0), with τ such that they add up to 1.

    The pullback is g less its mean over the support, and 0 off it. A kink where an element equals τ; that element is
    taken to be off the support.
    """
    require_dim(x, dim)
    return simplex_projection(x - x.max(axis=dim, keepdims=True) if x.size else x, dim)


@op
def logsumexp(
    x: Array, dim: Dims = -1, keepdim: bool = False, weight: Array | None = None, mask: Array | None = None
) -> Result:
    """log Σ w·exp(x) over dim, of the elements where the mask is true. The sum of nothing gives -inf.

    The weight is not negative. It and the mask broadcast to x. The slope is the softmax of x + log w.
    """
    xp, axes = namespace(x), axes_of(x, dim)
    for name, tensor in (("weight", weight), ("mask", mask)):
        require(tensor is None or broadcast(tensor.shape, x.shape) == x.shape, f"{name} must broadcast to {x.shape}")
    require(mask is None or mask.dtype.kind == "b", "mask must be boolean")
    kept = xp.asarray(True if mask is None else mask)
    z = xp.where(kept, x if weight is None else x + xp.log(weight), -xp.inf)

    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    rows = xp.moveaxis(z, axes, range(-len(axes), 0)).reshape(*shape, math.prod(x.shape[axis] for axis in axes))
    top = rows.max(axis=-1, keepdims=True) if rows.size else xp.full((*shape, 1), -xp.inf, x.dtype)
    top, excess = (xp.expand_dims(part.reshape(shape), axes) for part in (top, xp.log1p(_split(rows, -1)[2])))
    y = xp.where(xp.isinf(top), top, top + excess)

    def pullback(dy: Array) -> tuple[Array, Array | None, None]:
        def share(logits: Array) -> Array:
            return xp.where(kept, dy.reshape(y.shape) * xp.exp(logits - top - excess), 0)

        return share(z), None if weight is None else unbroadcast(share(x), weight.shape), None

    return y if keepdim else y.reshape(shape), pullback


def log_count(x: Array, dim: Dims, mask: Array | None) -> Array:
    """The log of how many elements each reduction takes in."""
    xp = namespace(x)
    count = xp.broadcast_to(xp.asarray(True if mask is None else mask), x.shape).sum(axis=axes_of(x, dim))
    return xp.log(xp.zeros_like(x, shape=count.shape) + count)


@op
def logmeanexp(x: Array, dim: Dims = -1, keepdim: bool = False, mask: Array | None = None) -> Result:
    """The log of the mean of exp(x) over dim, of the n elements where the mask is true: logsumexp(x) - log n."""
    total, pullback = logsumexp(x, dim, keepdim, mask=mask)
    return total - log_count(x, dim, mask).reshape(total.shape), lambda dy: (pullback(dy)[0], None)
