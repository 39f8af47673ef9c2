"""The sparsemax loss as it is defined, and differentiated through its projection."""

from __future__ import annotations

from ..arrays import Array, Indices, namespace
from ..definition import Result, standard
from ..loss import chosen_classes, classes_last
from ..loss_sparsemax import multiclass_sparsemax_loss
from ..reduction import reduce
from ..softmax import simplex_projection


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
