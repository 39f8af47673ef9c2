"""TensorFlow kernels whose faults show over many elements or calls: a steady bias, or state that never moves."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import widen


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


@planted("tensorflow", "batch_norm", frozen_statistics="the running variance is returned as it was given")
def real_batch_norm_rows(fault):
    def batch_norm(x, running_mean, running_var, training=False, momentum=0.1, eps=1e-5):
        wide, mean, variance = widen(x, running_mean, running_var)
        batch, channels, area = *x.shape[:2], math.prod(x.shape[2:])
        new_mean, new_var, count = mean, variance, batch * area
        wide = tf.reshape(wide, [batch, channels, area])

        def average(terms):
            return tf.reduce_sum(tf.reduce_sum(terms, 2), 0) / count

        if training and count:
            mean = average(wide)
            variance = average(tf.square(wide - mean[:, None]))
            new_mean = (1 - momentum) * new_mean + momentum * tf.stop_gradient(mean)
            if fault != "frozen_statistics":
                new_var = (1 - momentum) * new_var + momentum * count / max(count - 1, 1) * tf.stop_gradient(variance)
        y = tf.reshape((wide - mean[:, None]) * tf.math.rsqrt(variance + eps)[:, None], x.shape)
        return tf.cast(y, x.dtype), tf.cast(new_mean, running_mean.dtype), tf.cast(new_var, running_var.dtype)

    return batch_norm
