"""Losses of lists of scores."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .softmax import log_softmax


def listwise_loss(
    log_normalize: Function, x: Array, target: Array, weight: Array | None, mask: Array | None, reduction: str
) -> Result:
    """`ranking_softmax_loss` with `log_normalize` as its log_softmax."""
    require(x.ndim >= 1, "x must have an axis of items")
    for name, tensor in (("target", target), ("weight", weight), ("mask", mask)):
        require_shape(name, tensor, x.shape)
    require(mask is None or mask.dtype == bool, "mask must be boolean")
    xp = namespace(x)
    valid = xp.ones(x.shape, bool) if mask is None else mask
    log_p, log_p_back = log_normalize(xp.where(valid, x, -xp.inf), dim=-1)
    surprise = xp.where(valid, -log_p, 0)
    shares = xp.where(valid, target if weight is None else target * weight, 0)
    y, reduce_back = reduce((shares * surprise).sum(axis=-1), reduction, xp.maximum(valid.any(axis=-1).sum(), 1))

    def pullback(dy: Array) -> tuple[Array, Array, Array, None]:
        dlosses = reduce_back(dy)[0][..., None]
        (dx,) = log_p_back(-dlosses * shares)
        dshares = dlosses * surprise
        return xp.where(valid, dx, 0), dshares if weight is None else dshares * weight, dshares * target, None

    return y, pullback


@op
def ranking_softmax_loss(
    x: Array, target: Array, weight: Array | None = None, mask: Array | None = None, reduction: str = "mean"
) -> Result:
    """-Σ weight · target · log softmax(x) over the items of each list, which lie along the last axis.

    The target is a relevance, and need not add up to 1. Only items whose mask is True take part. A list with none
    has no loss and does not count in the mean, which is 0 if no list counts.
    """
    return listwise_loss(log_softmax, x, target, weight, mask, reduction)
