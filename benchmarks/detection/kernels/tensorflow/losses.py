"""Losses in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import widen


@planted("tensorflow", "huber_loss", target_sign="the target's gradient has the sign of x's")
def huber_loss_clipped(fault):
    def huber_loss(x, target, reduction="mean", delta=1.0):
        @tf.custom_gradient
        def elementwise(x, target):
            error, limit = x - target, tf.constant(delta, x.dtype)
            clipped = tf.clip_by_value(error, -limit, limit)
            sign = 1 if fault == "target_sign" else -1
            return clipped * (error - clipped / 2), lambda dy: (dy * clipped, dy * clipped * sign)

        losses = elementwise(*widen(x, target))
        if reduction != "none":
            losses = tf.reduce_sum(losses) / (math.prod(losses.shape) if reduction == "mean" else 1)
        return tf.cast(losses, x.dtype)

    return huber_loss
