"""Embeddings in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("embedding", api="tf.nn.embedding_lookup")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "its max_norm is another op: the gradient flows through the clipping")
    return tf.nn.embedding_lookup(weight, x)
