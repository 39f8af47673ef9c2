"""Attention in Keras. It puts time before heads, and groups queries whenever there are fewer key heads."""

from typing import Any

import keras
import tensorflow as tf

from ..binding import binding, require


@binding("scaled_dot_product_attention", api="keras.ops.nn.dot_product_attention")
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    require(dropout_p == 0, "dropout is random")
    require(value.shape == key.shape, "key and value must have one shape")
    is_mask = attn_mask is not None and attn_mask.dtype.name == "bool"
    q, k, v = (tf.transpose(t if query.ndim == 4 else t[None], (0, 2, 1, 3)) for t in (query, key, value))
    y = keras.ops.nn.dot_product_attention(
        q,
        k,
        v,
        bias=None if is_mask else attn_mask,
        mask=attn_mask if is_mask else None,
        scale=scale,
        is_causal=is_causal,
    )
    return tf.transpose(y, (0, 2, 1, 3)) if query.ndim == 4 else tf.transpose(y[0], (1, 0, 2))
