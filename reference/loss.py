"""Losses."""

from __future__ import annotations

from .arrays import Array, Indices, namespace
from .definition import Function, Result, op, require, require_shape
from .softmax import log_softmax


def _reduce(losses: Array, reduction: str, count: Array) -> Result:
    """The losses, their sum, or their sum over `count`. The pullback gives the gradients of losses and count."""
    require(reduction in ("none", "mean", "sum"), f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    if reduction == "none":
        return losses, lambda dy: (dy, 0)
    if reduction == "sum":
        return losses.sum(), lambda dy: (dy, 0)
    y = losses.sum() / count
    return y, lambda dy: (dy / count, -dy * y / count)


def regression(losses: Array, slope: Array, weight: Array | None, reduction: str, by_weight: bool) -> Result:
    """Weigh and reduce losses of x - target, whose derivative is `slope`."""
    require_shape("weight", weight, losses.shape)
    count = weight.sum() if by_weight and weight is not None else losses.size
    y, reduce_back = _reduce(losses if weight is None else weight * losses, reduction, count)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dlosses, dcount = reduce_back(dy)
        dx = dlosses * slope if weight is None else dlosses * weight * slope
        return dx, -dx, dlosses * losses + (dcount if by_weight else 0)

    return y, pullback


@op
def mse_loss(x: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Result:
    """(x - target)². The weighted mean divides by the sum of the weights."""
    require_shape("target", target, x.shape)
    error = x - target
    return regression(error * error, 2 * error, weight, reduction, by_weight=True)


@op
def huber_loss(
    x: Array, target: Array, reduction: str = "mean", delta: float = 1.0, weight: Array | None = None
) -> Result:
    """½e² where |e| ≤ δ, else δ(|e| - ½δ), for e = x - target. The weighted mean divides by the number of elements."""
    require_shape("target", target, x.shape)
    require(delta > 0, f"delta must be positive, not {delta}")
    xp = namespace(x)
    error = x - target
    slope = xp.clip(error, -delta, delta)
    return regression(slope * (error - 0.5 * slope), slope, weight, reduction, by_weight=False)


def cross_entropy(
    log_normalize: Function,
    x: Array,
    target: Indices,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> Result:
    """Cross-entropy with `log_normalize` as its log_softmax."""
    require(x.ndim >= 1, "x must have an axis of classes")
    require(0 <= label_smoothing <= 1, f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    xp = namespace(x)
    axis = min(1, x.ndim - 1)
    logits = xp.moveaxis(x, axis, -1)
    classes = logits.shape[-1]
    require(classes >= 1, "x must have at least one class")
    require_shape("target", target, logits.shape[:-1])
    require_shape("weight", weight, (classes,))
    kept = (target != ignore_index)[..., None]
    chosen = kept & (target[..., None] == xp.arange(classes))
    require(chosen.sum() == kept.sum(), f"target must hold classes from 0 to {classes - 1}, or ignore_index")

    labels = chosen.astype(x.dtype) * (1 - label_smoothing) + kept.astype(x.dtype) * label_smoothing / classes
    shares = labels if weight is None else labels * weight
    log_p, log_p_back = log_normalize(logits, dim=-1)
    surprise = xp.where(labels == 0, 0, -log_p)  # a class with no share may have a logit of -inf
    count = chosen.sum() if weight is None else xp.where(chosen, weight, 0).sum()
    y, reduce_back = _reduce((shares * surprise).sum(axis=-1), reduction, count)

    def pullback(dy: Array) -> tuple[Array, None, Array]:
        dlosses, dcount = reduce_back(dy)
        (dlogits,) = log_p_back(-dlosses[..., None] * shares)
        dweight = (dlosses[..., None] * labels * surprise + dcount * chosen).reshape(-1, classes).sum(axis=0)
        return xp.moveaxis(dlogits, -1, axis), None, dweight

    return y, pullback


@op
def sparse_softmax_cross_entropy(
    x: Array,
    target: Indices,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Result:
    """-log softmax(x)[target], for logits (C,) or (N, C, ...). Smoothing moves that share of the label to all classes.

    The weight is per class. The mean divides by the total weight of the targets that are not ignored.
    """
    return cross_entropy(log_softmax, x, target, weight, ignore_index, reduction, label_smoothing)
