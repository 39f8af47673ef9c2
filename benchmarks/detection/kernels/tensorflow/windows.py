"""Convolution and pooling in TensorFlow."""

import math

import tensorflow as tf

from detection.kernel import Minor, planted
from detection.kernels.geometry import blocks, conv_axes, pool_axes
from detection.kernels.tensorflow.common import widen


def pad(x, axes, value=0):
    margins = [(0, 0)] * (len(x.shape) - 2) + [(axis.before, axis.after) for axis in axes]
    return tf.pad(x, margins, constant_values=tf.constant(value, x.dtype))


def take(x, positions):
    """`x[..., positions]`. The gradient of `tf.gather` fails on empty tensors, so those are only reshaped."""
    if math.prod(x.shape) == 0:
        return tf.reshape(x, [*x.shape[:-1], *positions.shape])
    return tf.gather(x, positions, axis=len(x.shape) - 1)


def taps(x, axes, block=slice(None)):
    """A block of each window's taps in padded x, as (..., window row, window column, tap)."""
    rows, columns = axes
    positions = rows.positions()[:, None, :, None] * x.shape[-1] + columns.positions()[None, :, None, :]
    positions = positions.reshape(rows.outputs, columns.outputs, rows.size * columns.size)
    return take(tf.reshape(x, [*x.shape[:-2], x.shape[-2] * x.shape[-1]]), positions[..., block])


@planted("tensorflow", "conv2d", swapped_dilation="the two dilations are swapped")
def conv2d_shifted_sum(fault):
    def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1):
        image, filters, bias = widen(x, weight, bias)
        if fault == "swapped_dilation" and not isinstance(dilation, int):
            dilation = dilation[::-1]
        axes = conv_axes(x.shape, weight.shape, stride, padding, dilation)
        image, size = pad(image, axes), math.prod(weight.shape[2:])
        filters = tf.reshape(filters, [*weight.shape[:2], size])
        y = sum(
            tf.einsum("nchwt,oct->nohw", taps(image, axes, shift), filters[..., shift]) for shift in blocks(size, 1)
        )
        return tf.cast(y if bias is None else y + bias[:, None, None], x.dtype)

    return conv2d


@planted(
    "tensorflow",
    "max_pool2d",
    nan_dropped=Minor("a NaN in a window is skipped"),
    ceil_mode_ignored="ceil_mode is ignored",
)
def max_pool2d_first_wins(fault):
    def max_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False):
        axes = pool_axes(x.shape, kernel_size, stride, padding, 1, ceil_mode and fault != "ceil_mode_ignored")
        values = taps(pad(widen(x), axes, -math.inf), axes)
        inside = taps(pad(tf.ones(x.shape[-2:]), axes), axes) > 0
        nan = tf.math.is_nan(values)
        stand_in = tf.constant(-math.inf if fault == "nan_dropped" else math.inf, values.dtype)
        ranked = tf.where(nan, stand_in, values)
        winners = (ranked == tf.reduce_max(ranked, -1, keepdims=True)) & inside
        if fault != "nan_dropped":
            winners &= nan | ~tf.reduce_any(nan, -1, keepdims=True)
        first = winners & (tf.cumsum(tf.cast(winners, tf.int32), -1) == 1)
        return tf.cast(tf.reduce_sum(tf.where(first, values, tf.zeros_like(values)), -1), x.dtype)

    return max_pool2d
