"""Overlap losses as 1 less a ratio of sums, differentiated term by term."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.loss_overlap import Axes, balanced, dice_loss, generalized_dice_loss, overlap, tversky_loss

from .activation import sigmoid_by_exp
from .softmax import softmax_by_shift


def _probabilities(x: Array) -> Result:
    return softmax_by_shift(x, dim=1) if x.shape[1] > 1 else sigmoid_by_exp(x)


def _ratio(
    p: Array, t: Array, axes: Axes, alpha: float, beta: float, smooth: float, eps: float, squared: bool = False
) -> Result:
    """The false positives are Σp - Σpt, and the false negatives Σt - Σpt."""
    terms = (p * t, p * p, t * t) if squared else (p * t, p, t)
    both, predicted, true = (term.sum(axis=axes, keepdims=True) for term in terms)
    total = both + alpha * (predicted - both) + beta * (true - both) + smooth + eps

    def pullback(dlosses: Array) -> tuple[Array, Array]:
        dtotal = dlosses / (total * total) * (both + smooth)
        dboth = dtotal - alpha * dtotal - beta * dtotal - dlosses / total
        by_p, by_t = (2 * p, 2 * t) if squared else (1, 1)
        return dboth * t + alpha * dtotal * by_p, dboth * p + beta * dtotal * by_t

    return 1 - (both + smooth) / total, pullback


@standard(dice_loss)
def dice_by_ratio(
    x: Array,
    target: Array,
    weight: Array | None,
    dim: int | Axes | None,
    smooth: float,
    eps: float,
    squared: bool,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Result:
    measure = functools.partial(_ratio, alpha=0.5, beta=0.5, smooth=smooth / 2, eps=eps / 2, squared=squared)
    return overlap(measure, _probabilities, x, target, weight, dim, from_logits, ignore_background, reduction)


@standard(tversky_loss)
def tversky_by_ratio(alpha: float, beta: float, smooth: float, eps: float, **others: Array) -> Result:
    return overlap(functools.partial(_ratio, alpha=alpha, beta=beta, smooth=smooth, eps=eps), _probabilities, **others)


standard(generalized_dice_loss)(functools.partial(balanced, dice_by_ratio))
