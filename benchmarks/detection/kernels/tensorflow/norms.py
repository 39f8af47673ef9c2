"""Batch and layer normalisation in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import widen


@planted(
    "tensorflow",
    "batch_norm",
    momentum_reversed="momentum weights the old statistics instead of the new",
    float32_statistics="16-bit running statistics come back as float32",
)
def batch_norm_moments(fault):
    def batch_norm(x, running_mean, running_var, weight, bias, training=False, momentum=0.1, eps=1e-5):
        wide, *vectors = widen(x, running_mean, running_var, weight, bias)
        per_channel = [x.shape[1]] + [1] * (len(x.shape) - 2)
        mean, variance, weight, bias = (tf.reshape(vector, per_channel) for vector in vectors)
        new_mean, new_var = vectors[:2]
        axes = [0, *range(2, len(x.shape))]
        count = math.prod(x.shape[axis] for axis in axes)
        if training and count:
            mean = tf.reduce_sum(wide, axes, keepdims=True) / count
            variance = tf.reduce_sum(tf.square(wide - mean), axes, keepdims=True) / count
            rate = 1 - momentum if fault == "momentum_reversed" else momentum
            unbiased = variance * (count / max(count - 1, 1))
            new_mean = (1 - rate) * new_mean + rate * tf.stop_gradient(tf.reshape(mean, [x.shape[1]]))
            new_var = (1 - rate) * new_var + rate * tf.stop_gradient(tf.reshape(unbiased, [x.shape[1]]))
        y = tf.cast((wide - mean) * (weight / tf.sqrt(variance + eps)) + bias, x.dtype)
        if fault == "float32_statistics":
            return y, new_mean, new_var
        return y, tf.cast(new_mean, running_mean.dtype), tf.cast(new_var, running_var.dtype)

    return batch_norm


@planted("tensorflow", "layer_norm", unbiased="divides the variance by n - 1")
def layer_norm_two_pass(fault):
    def layer_norm(x, weight, bias, eps=1e-5):
        @tf.custom_gradient
        def standardise(rows):
            centred = rows - tf.reduce_mean(rows, -1, keepdims=True)
            count = max(x.shape[-1] - 1 if fault == "unbiased" else x.shape[-1], 1)
            deviation = tf.sqrt(tf.reduce_sum(centred * centred, -1, keepdims=True) / count + eps)
            unit = centred / deviation

            def backward(dy):
                along = tf.reduce_sum(dy * unit, -1, keepdims=True) / count
                return (dy - tf.reduce_mean(dy, -1, keepdims=True) - unit * along) / deviation

            return unit, backward

        rows, weight, bias = widen(x, weight, bias)
        return tf.cast(standardise(rows) * weight + bias, x.dtype)

    return layer_norm
