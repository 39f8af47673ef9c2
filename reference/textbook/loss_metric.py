"""Losses between embeddings, as frameworks compose them."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.loss_metric import (
    circle,
    circle_loss,
    cosine_embedding,
    cosine_embedding_loss,
    row_log_sum_exp,
)


def cosine_as_quotient(a: Array, b: Array, axis: int, eps: float, add_eps: bool) -> Result:
    """a·b / √((a·a + eps)(b·b + eps)), differentiated step by step. Its small cotangents may underflow."""
    square_a, square_b = ((v * v).sum(axis=axis, keepdims=True) + eps for v in (a, b))
    root = namespace(a).sqrt(square_a * square_b)
    y = (a * b).sum(axis=axis, keepdims=True) / root

    def pullback(dy: Array) -> tuple[Array, Array]:
        dinner, dproduct = dy / root, -dy * (y / root) / (2 * root)
        return dinner * b + 2 * (dproduct * square_b) * a, dinner * a + 2 * (dproduct * square_a) * b

    return y, pullback


def saved_log_sum_exp(logits: Array, kept: Array) -> Result:
    """Its slope is exp(logit - y), from the saved output."""
    xp = namespace(logits)
    y, _ = row_log_sum_exp(logits, kept)
    return y, lambda dy: (xp.where(kept, dy * xp.exp(logits - y), 0),)


standard(circle_loss)(functools.partial(circle, saved_log_sum_exp))
standard(cosine_embedding_loss)(broadcasting("x", "input2")(functools.partial(cosine_embedding, cosine_as_quotient)))
