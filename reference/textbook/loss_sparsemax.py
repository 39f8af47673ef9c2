"""The sparsemax loss as it is defined, and differentiated through its projection."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, namespace
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.loss import chosen_classes, classes_last
from layerdiff.reference.ops.loss_sparsemax import multiclass_sparsemax_loss
from layerdiff.reference.ops.softmax import simplex_projection
from layerdiff.reference.reduction import reduce


@standard(multiclass_sparsemax_loss)
def multiclass_sparsemax_loss_through_projection(x: Array, target: Indices, reduction: str) -> Result:
    xp = namespace(x)
    scores, move_back = classes_last(x)
    chosen = chosen_classes(scores, target)
    p, projection_back = simplex_projection(scores, -1)
    leads = xp.where(p > 0, scores - xp.where(chosen, scores, 0).sum(axis=-1, keepdims=True), 0)
    losses = (p * leads).sum(axis=-1) + (1 - (p * p).sum(axis=-1)) / 2
    y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, None]:
        dlosses = reduce_back(dy)[0][..., None]
        (through,) = projection_back(dlosses * (leads - p))  # zero but for rounding
        return move_back(dlosses * (p - chosen * p.sum(axis=-1, keepdims=True)) + through), None

    return y, pullback
