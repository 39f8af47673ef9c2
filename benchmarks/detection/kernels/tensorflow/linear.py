"""Embeddings in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import widen


@planted("tensorflow", "embedding", wrong_count="scale_grad_by_freq divides by the count of the row before")
def embedding_segment_sum(fault):
    def embedding(x, weight, scale_grad_by_freq=False):
        (rows, width), count = weight.shape, math.prod(x.shape)
        index = tf.reshape(x, [count])

        @tf.custom_gradient
        def lookup(table):
            def backward(dy):
                g = tf.reshape(widen(dy), [count, width])
                if scale_grad_by_freq:
                    uses = tf.math.unsorted_segment_sum(tf.ones([count, 1], g.dtype), index, rows)
                    uses = tf.roll(uses, 1, 0) if fault == "wrong_count" else uses
                    g = g / tf.maximum(tf.gather(uses, index), 1)
                return tf.cast(tf.math.unsorted_segment_sum(g, index, rows), table.dtype)

            return tf.gather(table, x), backward

        return lookup(weight)

    return embedding
