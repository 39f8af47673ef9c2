"""The router of a mixture of experts."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, op, require

from .activation import log_sigmoid, sigmoid
from .embedding_index import top_k
from .softmax import softmax


def chosen_scores(scores_of: Function, x: Array, k: int) -> Result:
    """The scores of the k largest logits, and their indices."""
    xp, (scores, scores_back), ((_, indices), choice_back) = namespace(x), scores_of(x), top_k(x, k)
    return (xp.take_along_axis(scores, indices, -1), indices), lambda dy: scores_back(*choice_back((dy, None)))


@op
def top_k_routing(x: Array, k: int, score: str = "softmax", renormalize: bool = True, scale: float = 1.0) -> Result:
    """The weights and indices of the k experts with the largest logits, along the last axis and from the top down.

    A weight is scale times the expert's score, which is the softmax or the sigmoid of the logits. With `renormalize`,
    the k scores are first divided by their sum.
    """
    require(score in ("softmax", "sigmoid"), f"score must be 'softmax' or 'sigmoid', not {score!r}")
    if not renormalize:
        (weights, indices), pullback = chosen_scores(softmax if score == "softmax" else sigmoid, x, k)
        return (scale * weights, indices), lambda dy: pullback(scale * dy[0])
    # Scores over their sum are the softmax of their logarithms, which cannot underflow to 0 / 0.
    (top, indices), choice_back = top_k(x, k)
    logs, logs_back = log_sigmoid(top) if score == "sigmoid" else (top, lambda dy: (dy,))
    weights, softmax_back = softmax(logs)
    return (scale * weights, indices), lambda dy: choice_back((*logs_back(*softmax_back(scale * dy[0])), None))
