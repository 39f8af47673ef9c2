"""The losses that are to sparsemax what cross-entropy is to softmax: their slope is the prediction less the label."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, namespace
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .loss import chosen_classes, classes_last
from .softmax import simplex_threshold


@op
def sparsemax_loss(x: Array, target: Indices, reduction: str = "mean") -> Result:
    """0 where z ≤ -1, z where z ≥ 1, and (z + 1)² / 4 between, for z = x in class 0 and -x in class 1. No kink."""
    require_shape("target", target, x.shape)
    require(((target == 0) | (target == 1)).all(), "target must hold classes 0 and 1")
    xp = namespace(x)
    z = xp.where(target == 1, -x, x)
    miss = xp.clip((z + 1) / 2, 0, 1)
    y, reduce_back = reduce(xp.where(z >= 1, z, miss * miss), reduction, x.size)
    return y, lambda dy: (reduce_back(dy)[0] * xp.where(target == 1, -miss, miss), None)


@op
def multiclass_sparsemax_loss(x: Array, target: Indices, reduction: str = "mean") -> Result:
    """Σp·x - x[target] + ½(1 - Σp²), for p = sparsemax(x) over the classes of (C,) or (N, C, ...). It has no kink.

    With p = max(x - τ, 0) and e the one-hot target, it is computed as ½Σ(p - e)² + max(τ - x[target], 0).
    """
    xp = namespace(x)
    scores, move_back = classes_last(x)
    chosen = chosen_classes(scores, target)
    shifted = scores - scores.max(axis=-1, keepdims=True)
    excess = shifted - simplex_threshold(shifted, -1)
    error = xp.maximum(excess, 0) - chosen
    losses = (error * error / 2 + xp.where(chosen, xp.maximum(-excess, 0), 0)).sum(axis=-1)
    y, reduce_back = reduce(losses, reduction, losses.size)
    return y, lambda dy: (move_back(reduce_back(dy)[0][..., None] * error), None)
