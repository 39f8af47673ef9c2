"""Margin losses, as frameworks compose them."""

from __future__ import annotations

import functools
import math

from layerdiff.reference.arrays import Array, Indices
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops import loss_margin
from layerdiff.reference.ops.loss_margin import best_rival, by_row, multilabel_soft_margin, soft_margin, true_class

from .activation import softplus_by_log

_softplus = functools.partial(softplus_by_log, beta=1, threshold=math.inf)
standard(loss_margin.soft_margin_loss)(broadcasting("x", "target")(functools.partial(soft_margin, _softplus)))


@standard(loss_margin.multilabel_soft_margin_loss)
@broadcasting("x", "target")
def multilabel_soft_margin_by_terms(x: Array, target: Array, weight: Array | None, reduction: str) -> Result:
    """The labels' gradient is the difference of the two terms, which cancel near 0."""
    return multilabel_soft_margin(_softplus, x, _softplus(x)[0] - _softplus(-x)[0], target, weight, reduction)


@standard(loss_margin.multiclass_hinge_loss)
def multiclass_hinge_by_augmenting(x: Array, target: Indices, reduction: str, clamp_rival: bool) -> Result:
    """max(x + 1 - one_hot) - x[target]: the true class gets the margin too, and loses it again."""
    chosen, score = true_class(x, target)
    best = (x + 1 - chosen).max(axis=-1)
    _, slope = best_rival(x, target, clamp_rival)
    return by_row((best.clip(min=1) if clamp_rival else best) - score[..., 0], reduction, slope)
