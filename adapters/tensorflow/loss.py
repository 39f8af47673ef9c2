"""Cross-entropies in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "sparse_softmax_cross_entropy",
    api="tf.nn.sparse_softmax_cross_entropy_with_logits",
    defaults={"reduction": "none"},
    note="the labels come first, and the classes are on the last axis",
)
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(ignore_index == -100 and label_smoothing == 0, "there is no ignore_index or label_smoothing")
    logits = tf.transpose(x, (0, *range(2, x.ndim), 1)) if x.ndim > 2 else x
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=target, logits=logits)


@binding(
    "softmax_cross_entropy",
    api="tf.nn.softmax_cross_entropy_with_logits",
    defaults={"reduction": "none"},
    note="the labels come first, and the classes are on the last axis by default",
)
def softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(
        weight is None and reduction == "none" and label_smoothing == 0, "there is no weight, reduction or smoothing"
    )
    require(not safe and not top_up, "it neither guards 0 · ∞ nor tops up the target")
    return tf.nn.softmax_cross_entropy_with_logits(labels=target, logits=x, axis=1 if x.ndim > 2 else -1)
