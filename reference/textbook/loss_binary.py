"""Binary cross-entropies with a single softplus, or with 1 - p as it is written."""

from __future__ import annotations

import functools
from typing import Any

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops import loss_binary as losses
from layerdiff.reference.ops.activation import logistic
from layerdiff.reference.ops.loss_binary import Terms, binary_loss, first, surprise_of

from .loss import with_rounded_eps


def _from_class_one(x: Array, target: Array, pos_weight: Array = 1) -> Terms:
    """(1 - t)x + (1 + (w - 1)t) softplus(-x)."""
    both, if_one = 1 + (pos_weight - 1) * target, surprise_of(x)
    by_x = 1 - target - both * logistic(-x)[0]
    return Terms((1 - target) * x + both * if_one, by_x, (pos_weight - 1) * if_one - x, target * if_one)


def _from_class_zero(x: Array, target: Array, pos_weight: Array = 1) -> Terms:
    """(1 + (w - 1)t) softplus(x) - wtx."""
    ones, if_zero = pos_weight * target, surprise_of(-x)
    both = ones + 1 - target
    by_target = (pos_weight - 1) * if_zero - pos_weight * x
    return Terms(both * if_zero - ones * x, both * logistic(x)[0] - ones, by_target, target * (if_zero - x))


for _op in (losses.binary_cross_entropy_with_logits, losses.weighted_binary_cross_entropy):
    for _entropy in (_from_class_one, _from_class_zero):
        standard(_op)(functools.partial(binary_loss, _entropy))


@standard(losses.binary_cross_entropy)
@with_rounded_eps
def binary_cross_entropy_by_subtraction(**arguments: Any) -> Result:
    return first(3, binary_loss(losses.entropy_of_probabilities, **arguments, log1p=False))


@standard(losses.binary_focal_loss)
@with_rounded_eps
def binary_focal_loss_by_subtraction(**arguments: Any) -> Result:
    return first(2, binary_loss(losses.focal_terms, **arguments, weight=None, careful=False))
