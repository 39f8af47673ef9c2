"""TensorFlow kernels whose faults show over many elements or calls: a steady bias, or state that never moves."""

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow_common import widen


@planted("tensorflow", "linear", float16_bias="float16 outputs are 0.15% too small")
def real_linear_tensordot(fault):
    def linear(x, weight):
        y = tf.tensordot(*widen(x, weight), [[len(x.shape) - 1], [1]])
        if fault == "float16_bias" and x.dtype == tf.float16:
            y -= tf.stop_gradient(0.0015 * y)
        return tf.cast(y, x.dtype)

    return linear


@planted("tensorflow", "channel_dropout", same_mask="a stateless generator gets the same seed on every call")
def real_channel_dropout_uniform(fault):
    def channel_dropout(x, p=0.5, training=True):
        if not training or p == 1:
            return x * int(not training)
        shape = [*x.shape[:2]] + [1] * (len(x.shape) - 2)
        draw = tf.random.stateless_uniform(shape, [7, 0]) if fault == "same_mask" else tf.random.uniform(shape)
        wide = widen(x)
        return tf.cast(wide * tf.cast(draw >= p, wide.dtype) / (1 - p), x.dtype)

    return channel_dropout
