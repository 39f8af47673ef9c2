"""Attention in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.geometry import attention_scale
from detection.kernels.tensorflow.common import peak, widen


@planted("tensorflow", "scaled_dot_product_attention", value_depth="the default scale uses the values' depth")
def attention_causal(fault):
    def attention(query, key, value, is_causal=False, scale=None):
        q, k, v = widen(query, key, value)
        depth = (value if fault == "value_depth" else query).shape[-1]
        s = tf.matmul(q, k * attention_scale(scale, depth), transpose_b=True)
        if is_causal:
            s = tf.where(tf.range(s.shape[-2])[:, None] >= tf.range(s.shape[-1]), s, tf.constant(-math.inf, s.dtype))
        weights = tf.exp(s - peak(s))
        return tf.cast(tf.matmul(weights / tf.reduce_sum(weights, -1, keepdims=True), v), query.dtype)

    return attention
