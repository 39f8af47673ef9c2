"""Losses of a margin: of how far a score is on the right side of 0, or ahead of another score."""

from __future__ import annotations

import functools
import math

from layerdiff.reference.arrays import Array, Indices, broadcast, namespace, scatter_add, unbroadcast
from layerdiff.reference.branches import above, below, winner
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .activation import softplus
from .loss_regression import elementwise

exact_softplus = functools.partial(softplus, threshold=math.inf)


def _hinge(score: Array, margin: float) -> tuple[Array, Array]:
    """max(0, margin - score), and its slope."""
    return namespace(score).maximum(margin - score, 0), -below(score, margin)


def _share(share: Array, loss: Array) -> Array:
    """share · loss, where a loss that has no share may be infinite."""
    return namespace(loss).where(share == 0, 0, share * loss)


def _classes(x: Array) -> int:
    require(x.ndim in (1, 2) and x.shape[-1], f"x must have shape (C,) or (N, C) with C > 0, not {x.shape}")
    return int(x.shape[-1])


def true_class(x: Array, target: Indices) -> tuple[Array, Array]:
    """Where each row's true class is, and its score as a column."""
    xp, classes = namespace(x), _classes(x)
    require_shape("target", target, x.shape[:-1])
    require(((target >= 0) & (target < classes)).all(), f"target must hold classes from 0 to {classes - 1}")
    return target[..., None] == xp.arange(classes), xp.take_along_axis(x, target[..., None], axis=-1)


def by_row(losses: Array, reduction: str, slope: Array) -> Result:
    """Reduce a loss for each row of x, whose derivative is `slope`. Its integer labels get no gradient."""
    y, reduce_back = reduce(losses, reduction, losses.size)
    return y, lambda dy: (reduce_back(dy)[0][..., None] * slope, None)


@op
def hinge_loss(x: Array, target: Array, reduction: str = "mean") -> Result:
    """max(0, 1 - target · x), for labels of ±1. At the kink the slope is taken as 0."""
    require_shape("target", target, x.shape)
    losses, slope = _hinge(target * x, 1)
    return elementwise(losses, reduction, slope * target, slope * x)


@op
def squared_hinge_loss(x: Array, target: Array, reduction: str = "mean") -> Result:
    """max(0, 1 - target · x)², for labels of ±1. Squaring leaves no kink."""
    require_shape("target", target, x.shape)
    shortfall = namespace(x).maximum(1 - target * x, 0)
    return elementwise(shortfall * shortfall, reduction, -2 * shortfall * target, -2 * shortfall * x)


@op
def perceptron_loss(x: Array, target: Array, reduction: str = "mean") -> Result:
    """max(0, -target · x), for labels of ±1. At the kink the slope is taken as 0."""
    require_shape("target", target, x.shape)
    losses, slope = _hinge(target * x, 0)
    return elementwise(losses, reduction, slope * target, slope * x)


@op
@broadcasting("x", "input2", "target")
def margin_ranking_loss(x: Array, input2: Array, target: Array, margin: float = 0.0, reduction: str = "mean") -> Result:
    """max(0, margin - target · (x - input2)). A label of 1 ranks x first, and -1 input2. At the kink the slope is 0."""
    lead = x - input2
    losses, slope = _hinge(target * lead, margin)
    return elementwise(losses, reduction, slope * target, -slope * target, slope * lead)


@op
@broadcasting("x", "target")
def hinge_embedding_loss(x: Array, target: Array, margin: float = 1.0, reduction: str = "mean") -> Result:
    """The distance x where the label is 1, and max(0, margin - x) where it is -1. At the kink the slope is taken as 0.

    Any other label mixes the two linearly, which gives the labels a gradient.
    """
    alike, unlike = (1 + target) / 2, (1 - target) / 2
    shortfall, slope = _hinge(x, margin)
    losses = _share(alike, x) + _share(unlike, shortfall)
    return elementwise(losses, reduction, alike + unlike * slope, (x - shortfall) / 2)


def soft_margin(soft_hinge: Function, x: Array, target: Array, reduction: str) -> Result:
    """`soft_margin_loss`, with `soft_hinge` as its softplus."""
    losses, soft_back = soft_hinge(-target * x)
    (slope,) = soft_back(namespace(x).ones_like(losses))
    return elementwise(losses, reduction, -slope * target, -slope * x)


@op
@broadcasting("x", "target")
def soft_margin_loss(x: Array, target: Array, reduction: str = "mean") -> Result:
    """log(1 + exp(-target · x)), for labels of ±1: the logistic loss."""
    return soft_margin(exact_softplus, x, target, reduction)


def multilabel_soft_margin(
    soft_hinge: Function, x: Array, log_odds: Array, target: Array, weight: Array | None, reduction: str
) -> Result:
    """`multilabel_soft_margin_loss`, with `soft_hinge` as its softplus. log_odds is log σ(x) - log σ(-x), or just x."""
    require(x.ndim and x.shape[-1], f"x must have shape (..., C) with C > 0, not {x.shape}")
    fits = weight is None or broadcast(weight.shape, x.shape) == x.shape
    require(fits, f"weight must broadcast to the shape of x, which is {x.shape}")
    classes = x.shape[-1]
    (if_present, present_back), (if_absent, absent_back) = soft_hinge(-x), soft_hinge(x)
    terms = _share(target, if_present) + _share(1 - target, if_absent)
    scale = 1 if weight is None else weight
    losses = (scale * terms).sum(axis=-1) / classes
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dscaled = reduce_back(dy)[0][..., None] / classes
        dterms = dscaled * scale
        dx = absent_back(dterms * (1 - target))[0] - present_back(dterms * target)[0]
        return dx, -dterms * log_odds, None if weight is None else unbroadcast(dscaled * terms, weight.shape)

    return y, pullback


@op
@broadcasting("x", "target")
def multilabel_soft_margin_loss(
    x: Array, target: Array, weight: Array | None = None, reduction: str = "mean"
) -> Result:
    """For each row of logits (..., C), the mean over classes of -weight · (t log σ(x) + (1 - t) log σ(-x))."""
    return multilabel_soft_margin(exact_softplus, x, x, target, weight, reduction)


def best_rival(x: Array, target: Indices, clamp_rival: bool) -> tuple[Array, Array]:
    """How far the best other class, given a head start of 1, is ahead of the true one; and the slope of that."""
    xp = namespace(x)
    chosen, score = true_class(x, target)
    # The clamp is one more rival, whose score is 0.
    rivals = xp.concatenate([x, xp.full_like(score, 0 if clamp_rival else -xp.inf)], axis=-1)
    own = xp.concatenate([chosen, xp.zeros_like(chosen[..., :1])], axis=-1)
    lead = xp.maximum(xp.where(own, -xp.inf, rivals).max(axis=-1) - score[..., 0] + 1, 0)
    return lead, winner(xp.where(own, rivals, rivals + 1))[..., :-1] - chosen


@op
def multiclass_hinge_loss(x: Array, target: Indices, reduction: str = "mean", clamp_rival: bool = False) -> Result:
    """max(0, 1 + r - x[target]) for each row of (C,) or (N, C), where r is the best score of another class.

    With clamp_rival, r is at least 0. At a tie or on the kink, the first class that attains the maximum wins.
    """
    losses, slope = best_rival(x, target, clamp_rival)
    return by_row(losses, reduction, slope)


@op
def multiclass_perceptron_loss(x: Array, target: Indices, reduction: str = "mean") -> Result:
    """max(x) - x[target] for each row of (C,) or (N, C). At a tie the first maximum wins."""
    chosen, score = true_class(x, target)
    return by_row(x.max(axis=-1) - score[..., 0], reduction, winner(x) - chosen)


@op
def multi_margin_loss(
    x: Array, target: Indices, p: int = 1, margin: float = 1.0, weight: Array | None = None, reduction: str = "mean"
) -> Result:
    """weight[t] Σ max(0, margin - x[t] + x[i])ᵖ / C over the classes i ≠ t, for each row of (C,) or (N, C).

    If p = 1 it has kinks, where the slope is taken as 0. The mean divides by N, whatever the weights.
    """
    require(p in (1, 2), f"p must be 1 or 2, not {p}")
    xp, classes = namespace(x), _classes(x)
    chosen, score = true_class(x, target)
    require_shape("weight", weight, (classes,))
    shortfall = xp.where(chosen, 0, xp.maximum(margin + (x - score), 0))
    slope = xp.where(chosen, 0, above(x + margin, score)) if p == 1 else 2 * shortfall
    unweighted = (shortfall if p == 1 else shortfall * shortfall).sum(axis=-1) / classes
    scale = 1 if weight is None else weight[target]
    y, reduce_back = reduce(scale * unweighted, reduction, unweighted.size)

    def pullback(dy: Array) -> tuple[Array, None, Array]:
        dlosses, _ = reduce_back(dy)
        dothers = (dlosses * scale / classes)[..., None] * slope
        dweight = xp.where(chosen, (dlosses * unweighted)[..., None], 0).reshape(-1, classes).sum(axis=0)
        return xp.where(chosen, -dothers.sum(axis=-1, keepdims=True), dothers), None, dweight

    return y, pullback


@op
def multilabel_margin_loss(x: Array, target: Indices, reduction: str = "mean") -> Result:
    """Σ max(0, 1 - x[t] + x[i]) / C over the labels t and the classes i that are no label, for each row of x.

    x is (C,) or (N, C), and so is target, whose rows list labels up to their first -1. One that is listed twice counts
    twice. At the kinks the slope is taken as 0.
    """
    xp, classes = namespace(x), _classes(x)
    require_shape("target", target, x.shape)
    require(((target >= -1) & (target < classes)).all(), f"target must hold classes from 0 to {classes - 1}, or -1")
    listed = xp.cumsum(target < 0, axis=-1) == 0
    longest = int(listed.reshape(-1, classes).any(axis=0).sum())
    labels, listed = target[..., :longest], listed[..., :longest, None]
    # From here on, the last two axes are a row's labels and its classes.
    chosen = listed & (labels[..., None] == xp.arange(classes))
    paired = listed & ~chosen.any(axis=-2, keepdims=True)
    score, other = xp.take_along_axis(x, labels, axis=-1)[..., None], x[..., None, :]
    losses = xp.where(paired, xp.maximum(1 + (other - score), 0), 0).sum(axis=(-2, -1)) / classes
    active = xp.where(paired, above(other + 1, score), 0)
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, None]:
        dpairs = reduce_back(dy)[0][..., None, None] / classes * active
        places = xp.take_along_axis(xp.arange(x.size).reshape(x.shape), labels, axis=-1)
        dscores = scatter_add(dpairs, xp.broadcast_to(places[..., None], dpairs.shape), x.size)
        return dpairs.sum(axis=-2) - dscores.reshape(x.shape), None

    return y, pullback
