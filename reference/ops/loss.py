"""Cross-entropies over classes."""

from __future__ import annotations

import math
from collections.abc import Callable

from layerdiff.reference.arrays import Added, Array, Indices, namespace
from layerdiff.reference.axes import require_dim
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.hiding import stretched_mask
from layerdiff.reference.reduction import reduce

from .linear import linear
from .softmax import log_softmax


def classes_last(x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """(C,) or (N, C, ...) with the classes moved to the last axis, and the function that moves them back."""
    require(x.ndim >= 1, "x must have an axis of classes")
    xp, axis = namespace(x), min(1, x.ndim - 1)
    require(x.shape[axis] >= 1, "x must have at least one class")
    return xp.moveaxis(x, axis, -1), lambda moved: xp.moveaxis(moved, -1, axis)


def chosen_classes(scores: Array, target: Indices, ignore_index: int | None = None) -> Array:
    """True at each target's class, along the last axis of the scores. An ignored target chooses none."""
    require_shape("target", target, scores.shape[:-1])
    xp, classes = namespace(scores), scores.shape[-1]
    kept = xp.ones(target.shape, bool) if ignore_index is None else target != ignore_index
    chosen = kept[..., None] & (target[..., None] == xp.arange(classes))
    excuse = "" if ignore_index is None else ", or ignore_index"
    require(chosen.sum() == kept.sum(), f"target must hold classes from 0 to {classes - 1}{excuse}")
    return chosen


def smoothed(labels: Array, share: float, classes: int | Array) -> Array:
    """Labels of which this share is spread evenly over the classes."""
    require(0 <= share <= 1, f"label_smoothing must be from 0 to 1, not {share}")
    return labels * (1 - share) + share / classes if share else labels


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
    xp = namespace(x)
    logits, move_back = classes_last(x)
    classes = logits.shape[-1]
    require_shape("weight", weight, (classes,))
    chosen = chosen_classes(logits, target, ignore_index)

    labels = smoothed(chosen.astype(x.dtype), label_smoothing, classes) * chosen.any(axis=-1, keepdims=True)
    shares = labels if weight is None else labels * weight
    log_p, log_p_back = log_normalize(logits, dim=-1)
    surprise = xp.where(labels == 0, 0, -log_p)  # a class with no share may have a logit of -inf
    count = chosen.sum() if weight is None else xp.where(chosen, weight, 0).sum()
    y, reduce_back = reduce((shares * surprise).sum(axis=-1), reduction, count)
    if weight is None:  # over a vocabulary, what the weight's gradient needs would be gigabytes
        return y, lambda dy: (move_back(log_p_back(-reduce_back(dy)[0][..., None] * shares)[0]), None, None)

    def pullback(dy: Array) -> tuple[Array, None, Array]:
        dlosses, dcount = reduce_back(dy)
        (dlogits,) = log_p_back(-dlosses[..., None] * shares)
        dweight = (dlosses[..., None] * labels * surprise + dcount * chosen).reshape(-1, classes).sum(axis=0)
        return move_back(dlogits), None, dweight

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


@op
def nll_loss(
    x: Array, target: Indices, weight: Array | None = None, ignore_index: int = -100, reduction: str = "mean"
) -> Result:
    """-x[target], for log-probabilities (C,) or (N, C, ...). The rest is as in `sparse_softmax_cross_entropy`."""
    return cross_entropy(lambda log_p, dim: (log_p, lambda dy: (dy,)), x, target, weight, ignore_index, reduction, 0.0)


def projected_cross_entropy(
    log_normalize: Function,
    x: Array,
    linear_weight: Array,
    target: Indices,
    linear_bias: Array | None,
    weight: Array | None,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float,
) -> Result:
    """`linear_cross_entropy` with `log_normalize` as its log_softmax."""
    require(x.ndim in (1, 2), f"x must be (features,) or (N, features), not {x.shape}")
    require(linear_weight.ndim >= 2, f"linear_weight must be (C, ..., features), not {linear_weight.shape}")
    require(x.ndim == 2 or linear_weight.ndim == 2, "x needs a batch axis if linear_weight has more than two axes")
    outputs = linear_weight.shape[:-1]
    require_shape("linear_bias", linear_bias, outputs)
    rows = linear_weight.reshape(math.prod(outputs), linear_weight.shape[-1])
    flat, linear_back = linear(x, rows, None if linear_bias is None else linear_bias.ravel())
    ignored = -100 if ignore_index is None else ignore_index
    logits = flat.reshape(*x.shape[:-1], *outputs)
    y, entropy_back = cross_entropy(log_normalize, logits, target, weight, ignored, reduction, label_smoothing)

    def pullback(dy: Array) -> tuple[Array, Array, None, Array, Array]:
        dlogits, _, dweight = entropy_back(dy)
        dx, drows, dbias = linear_back(dlogits.reshape(flat.shape))
        return dx, drows.reshape(linear_weight.shape), None, None if dbias is None else dbias.reshape(outputs), dweight

    return y, pullback


@op
def linear_cross_entropy(
    x: Array,
    linear_weight: Array,
    target: Indices,
    linear_bias: Array | None = None,
    weight: Array | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Result:
    """`sparse_softmax_cross_entropy` of a linear layer whose weight is (C, ..., features). None ignores class -100."""
    return projected_cross_entropy(
        log_softmax, x, linear_weight, target, linear_bias, weight, reduction, ignore_index, label_smoothing
    )


def among_classes(log_normalize: Function, x: Array, where: Array | None) -> Result:
    """log p with the classes last, among those that `where` keeps. It is 0 for the others, which then cost nothing."""
    xp, logits = namespace(x), classes_last(x)[0]
    if where is None:
        return log_normalize(logits, dim=-1)
    kept = classes_last(stretched_mask("where", where, x.shape))[0]
    log_p, back = log_normalize(xp.where(kept, logits, -xp.inf), dim=-1)
    return xp.where(kept, log_p, 0), lambda dy: (xp.where(kept, back(xp.where(kept, dy, 0))[0], 0),)


def soft_cross_entropy(
    log_normalize: Function,
    x: Array,
    target: Array,
    weight: Array | None,
    reduction: str,
    label_smoothing: float,
    safe: bool,
    top_up: bool,
    where: Array | None,
) -> Result:
    """`softmax_cross_entropy` with `log_normalize` as its log_softmax."""
    require_shape("target", target, x.shape)
    xp = namespace(x)
    logits, move_back = classes_last(x)
    classes = logits.shape[-1]
    require_shape("weight", weight, (classes,))
    labels = smoothed(classes_last(target)[0], label_smoothing, classes)
    if top_up:
        likeliest = logits.argmax(axis=-1)[..., None] == xp.arange(classes)
        labels = xp.where(likeliest, labels + (1 - labels.sum(axis=-1, keepdims=True)), labels)
    log_p, log_p_back = among_classes(log_normalize, x, where)
    surprise = xp.where(labels == 0, 0, -log_p) if safe else -log_p
    shares = labels if weight is None else labels * weight
    y, reduce_back = reduce((shares * surprise).sum(axis=-1), reduction, x.size // classes)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dlosses = reduce_back(dy)[0][..., None]
        (dlogits,) = log_p_back(-dlosses * shares)
        dlabels = -dlosses * (log_p if weight is None else log_p * weight)
        if top_up:
            dlabels = dlabels - xp.where(likeliest, dlabels, 0).sum(axis=-1, keepdims=True)
        dweight = (dlosses * labels * surprise).reshape(-1, classes).sum(axis=0)
        return move_back(dlogits), move_back(dlabels * (1 - label_smoothing)), dweight

    return y, pullback


@op
def softmax_cross_entropy(
    x: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    safe: bool = False,
    top_up: bool = False,
    where: Added | None = None,
) -> Result:
    """-Σ weight · target · log softmax(x) over the classes of (C,) or (N, C, ...). The mean is over the samples.

    A logit of -inf with a target of 0 makes 0 · ∞, which is 0 if `safe`, and otherwise has no answer.
    `top_up` gives the likeliest class whatever the target lacks of a total of 1, as logsumexp(z) - Σ target · z does
    for z = x - max x. On a distribution, that only shifts the target's gradient by a constant.
    The classes that `where` does not keep are in neither the softmax nor the sum.
    """
    return soft_cross_entropy(log_softmax, x, target, weight, reduction, label_smoothing, safe, top_up, where)


@op
def label_smoothing(x: Array, alpha: float = 0.1, dim: int = -1, where: Added | None = None) -> Result:
    """(1 - α)x + α / C, for labels with C classes along dim. With `where`, C counts only those that it keeps."""
    require_dim(x, dim)
    require(x.shape[dim] >= 1, "x must have at least one class")
    kept = None if where is None else stretched_mask("where", where, x.shape).astype(x.dtype)
    classes = x.shape[dim] if kept is None else kept.sum(axis=dim, keepdims=True)
    return smoothed(x, alpha, classes), lambda dy: (dy * (1 - alpha),)
