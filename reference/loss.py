"""Cross-entropies over classes."""

from __future__ import annotations

from .arrays import Array, Indices, namespace
from .definition import Function, Result, op, require, require_shape
from .reduction import reduce
from .softmax import log_softmax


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
    y, reduce_back = reduce((shares * surprise).sum(axis=-1), reduction, count)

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
