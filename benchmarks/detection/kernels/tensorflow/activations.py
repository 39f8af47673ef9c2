"""Elementwise activations and log-softmax in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import peak, widen


@planted("tensorflow", "leaky_relu", steep_slope="max(x, slope * x) is wrong for a slope above 1")
def leaky_relu_select(fault):
    def leaky_relu(x, negative_slope=0.01):
        wide = widen(x)
        leak = wide * negative_slope
        return tf.cast(tf.maximum(wide, leak) if fault == "steep_slope" else tf.where(wide > 0, wide, leak), x.dtype)

    return leaky_relu


@planted("tensorflow", "gelu", float32_constant="tf.cast rounds the Python constant √½ to float32")
def gelu_erf(fault):
    def gelu(x):
        wide = widen(x)
        root = (tf.cast if fault == "float32_constant" else tf.constant)(math.sqrt(0.5), wide.dtype)
        return tf.cast(wide * (1 + tf.math.erf(wide * root)) / 2, x.dtype)

    return gelu


@planted(
    "tensorflow",
    "softplus",
    beta_ignored="the backward pass ignores beta",
    early_threshold="switches to the identity above 10, where it is still 5e-5 away",
)
def softplus_fused(fault):
    def softplus(x, beta=1.0):
        @tf.custom_gradient
        def fused(wide):
            z = wide * beta
            y = (tf.nn.relu(z) + tf.math.log1p(tf.exp(-tf.abs(z)))) / beta
            if fault == "early_threshold":
                y = tf.where(z > 10, wide, y)
            return y, lambda dy: dy * tf.sigmoid(wide if fault == "beta_ignored" else z)

        return tf.cast(fused(widen(x)), x.dtype)

    return softplus


@planted("tensorflow", "log_softmax", unshifted="exp is not shifted by the maximum")
def log_softmax_unfused(fault):
    def log_softmax(x, dim=-1):
        wide = widen(x)
        shifted = wide if fault == "unshifted" else wide - peak(wide, dim)
        return tf.cast(shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), dim, keepdims=True)), x.dtype)

    return log_softmax
