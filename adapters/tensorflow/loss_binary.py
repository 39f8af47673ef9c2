"""Binary cross-entropies in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "binary_cross_entropy_with_logits",
    api="tf.nn.sigmoid_cross_entropy_with_logits",
    defaults={"reduction": "none"},
    note="the labels come first",
)
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and pos_weight is None, "there are no weights")
    require(reduction == "none" and label_smoothing == 0, "there is no reduction or label_smoothing")
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=x)


@binding(
    "weighted_binary_cross_entropy",
    api="tf.nn.weighted_cross_entropy_with_logits",
    defaults={"reduction": "none"},
    note="the labels come first",
)
def weighted_binary_cross_entropy(x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    return tf.nn.weighted_cross_entropy_with_logits(
        labels=target, logits=x, pos_weight=1.0 if pos_weight is None else pos_weight
    )
