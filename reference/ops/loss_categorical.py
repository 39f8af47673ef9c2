"""Relatives of cross-entropy that charge each class another function of its probability p."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from layerdiff.reference.arrays import Added, Array, Indices, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .loss import among_classes, chosen_classes, classes_last, smoothed
from .loss_clipping import clipped, times
from .softmax import log_softmax


def _log_of_probabilities(x: Array, normalize: bool) -> Result:
    total = x.sum(axis=-1, keepdims=True) if normalize else 1
    p = x / total if normalize else x

    def pullback(dy: Array) -> tuple[Array]:
        dp = times(dy, 1 / p)
        return ((dp - dy.sum(axis=-1, keepdims=True)) / total if normalize else dp,)

    return namespace(x).log(p), pullback


def _log_clipped(log_p: Array, eps: float) -> tuple[Array, Array]:
    """The logarithm of p clipped to [eps, 1 - eps], and its slope in log p."""
    if not eps:
        return log_p, 1
    xp = namespace(log_p)
    _, inside = clipped(xp.exp(log_p), eps, 1 - eps)
    return xp.clip(log_p, math.log(eps), math.log(1 - eps)), inside


def focal_losses(
    log_normalize: Function,
    scores: Array,
    labels: Array,
    alpha: float | Sequence[float],
    gamma: float,
    from_logits: bool,
    normalize: bool,
    eps: float,
) -> Result:
    """-Σ α · labels · (1 - p)ᵞ log p along the last axis, with `log_normalize` as its log_softmax."""
    xp = namespace(scores)
    balance = xp.asarray(alpha, scores.dtype)
    require(balance.shape in ((), scores.shape[-1:]), "alpha must be one number, or one for each class")
    require(gamma >= 0, f"gamma must not be negative, but is {gamma}")
    unclipped, log_back = log_normalize(scores, dim=-1) if from_logits else _log_of_probabilities(scores, normalize)
    log_p, inside = _log_clipped(unclipped, eps)
    miss = xp.maximum(-xp.expm1(log_p), 0)
    focus = miss**gamma
    costs = -balance * focus * log_p

    def pullback(dy: Array) -> tuple[Array, Array]:
        by_focus = xp.where(miss > 0, gamma * focus / miss * times(xp.exp(log_p), log_p), 0)
        (dscores,) = log_back(dy[..., None] * labels * balance * (by_focus - focus) * inside)
        return dscores, dy[..., None] * costs

    return times(labels, costs).sum(axis=-1), pullback


def dense_focal_loss(
    log_normalize: Function, x: Array, target: Array, reduction: str, label_smoothing: float, **options: Any
) -> Result:
    """`focal_losses` against distributions."""
    require_shape("target", target, x.shape)
    scores, move_back = classes_last(x)
    labels = smoothed(classes_last(target)[0], label_smoothing, scores.shape[-1])
    losses, losses_back = focal_losses(log_normalize, scores, labels, **options)
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dscores, dlabels = losses_back(reduce_back(dy)[0])
        return move_back(dscores), move_back(dlabels * (1 - label_smoothing))

    return y, pullback


def sparse_focal_loss(
    log_normalize: Function, x: Array, target: Indices, reduction: str, ignore_index: int | None, **options: Any
) -> Result:
    """`focal_losses` against classes."""
    scores, move_back = classes_last(x)
    chosen = chosen_classes(scores, target, ignore_index)
    losses, losses_back = focal_losses(log_normalize, scores, chosen.astype(x.dtype), **options)
    y, reduce_back = reduce(losses, reduction, chosen.sum())
    return y, lambda dy: (move_back(losses_back(reduce_back(dy)[0])[0]), None)


@op
def categorical_cross_entropy(
    x: Array,
    target: Array,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    normalize: bool = False,
    eps: float = 0.0,
) -> Result:
    """-Σ target · log p over the classes of (C,) or (N, C, ...), with 0 · log 0 = 0. The mean is over the samples.

    p is x, divided by its sum if `normalize`, and then clipped to [eps, 1 - eps].
    """
    return categorical_focal_loss(x, target, 1.0, 0.0, reduction, label_smoothing, normalize=normalize, eps=eps)


@op
def categorical_focal_loss(
    x: Array,
    target: Array,
    alpha: float | Sequence[float] = 0.25,
    gamma: float = 2.0,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    from_logits: bool = False,
    normalize: bool = False,
    eps: float = 0.0,
) -> Result:
    """-Σ α · target · (1 - p)ᵞ log p, with one α or one for each class.

    It is otherwise `categorical_cross_entropy`, of softmax(x) if `from_logits`.
    """
    options = {"alpha": alpha, "gamma": gamma, "from_logits": from_logits, "normalize": normalize, "eps": eps}
    return dense_focal_loss(log_softmax, x, target, reduction, label_smoothing, **options)


@op
def sparse_categorical_focal_loss(
    x: Array,
    target: Indices,
    alpha: float | Sequence[float] = 0.25,
    gamma: float = 2.0,
    ignore_index: int | None = None,
    reduction: str = "mean",
    from_logits: bool = False,
    normalize: bool = False,
    eps: float = 0.0,
) -> Result:
    """`categorical_focal_loss` for targets that are classes. The mean is over those that are not ignored."""
    options = {"alpha": alpha, "gamma": gamma, "from_logits": from_logits, "normalize": normalize, "eps": eps}
    return sparse_focal_loss(log_softmax, x, target, reduction, ignore_index, **options)


def box_cox_loss(x: Array, target: Indices, q: float, reduction: str, *, careful: bool = True) -> Result:
    """`generalized_cross_entropy`. If not careful, the power is subtracted from 1 as it is written."""
    require(0 < q <= 1, f"q must be above 0 and at most 1, not {q}")
    xp = namespace(x)
    scores, move_back = classes_last(x)
    chosen = chosen_classes(scores, target)
    p = xp.where(chosen, scores, 0).sum(axis=-1)
    y, reduce_back = reduce((-xp.expm1(q * xp.log(p)) if careful else 1 - p**q) / q, reduction, p.size)
    return y, lambda dy: (move_back(xp.where(chosen, (-reduce_back(dy)[0] * p ** (q - 1))[..., None], 0)), None)


@op
def generalized_cross_entropy(x: Array, target: Indices, q: float = 0.5, reduction: str = "mean") -> Result:
    """(1 - p^q) / q, where p = x[target] for probabilities (C,) or (N, C, ...). It tends to -log p as q tends to 0."""
    return box_cox_loss(x, target, q, reduction)


def poly_loss(
    log_normalize: Function, x: Array, target: Array, epsilon: float, reduction: str, where: Array | None
) -> Result:
    """`poly_cross_entropy` with `log_normalize` as its log_softmax."""
    require_shape("target", target, x.shape)
    xp = namespace(x)
    (logits, move_back), (labels, _) = classes_last(x), classes_last(target)
    log_p, log_p_back = among_classes(log_normalize, x, where)
    costs = -log_p - epsilon * xp.expm1(log_p)
    y, reduce_back = reduce((labels * costs).sum(axis=-1), reduction, x.size // logits.shape[-1])

    def pullback(dy: Array) -> tuple[Array, Array]:
        dlosses = reduce_back(dy)[0][..., None]
        (dlogits,) = log_p_back(-dlosses * labels * (1 + epsilon * xp.exp(log_p)))
        return move_back(dlogits), move_back(dlosses * costs)

    return y, pullback


@op
def poly_cross_entropy(
    x: Array, target: Array, epsilon: float = 2.0, reduction: str = "mean", where: Added | None = None
) -> Result:
    """Σ target · (-log p + ε(1 - p)), for p = softmax(x) over the classes of (C,) or (N, C, ...) that `where` keeps."""
    return poly_loss(log_softmax, x, target, epsilon, reduction, where)
