"""Casts and reductions that the TensorFlow kernels share."""

import math

import tensorflow as tf


def widen(*tensors):
    """The tensors in float32, or in float64 if one of them is. None stays None."""
    dtypes = {tensor.dtype for tensor in tensors if tensor is not None}
    if not all(dtype.is_floating for dtype in dtypes):
        raise TypeError("expected floating-point tensors")
    work = tf.float64 if tf.float64 in dtypes else tf.float32
    wide = [None if tensor is None else tf.cast(tensor, work) for tensor in tensors]
    return wide if len(wide) > 1 else wide[0]


def peak(x, axis=-1):
    """The shift that keeps exp finite; 0 for an empty or fully masked row."""
    top = tf.reduce_max(tf.stop_gradient(x), axis, keepdims=True)
    return tf.where(top == -math.inf, tf.zeros_like(top), top)


def changing_gradient(x, change):
    """x itself, whose gradient goes through `change`."""
    return tf.custom_gradient(lambda x: (tf.identity(x), change))(x)
