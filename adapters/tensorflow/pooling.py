"""Pooling in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import Size, padding_name, pair, pool_padding


@binding("max_pool2d", api="tf.nn.max_pool2d")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(pair(dilation) == (1, 1), "there is no dilation")
    window, strides = pair(kernel_size), pair(stride or kernel_size)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    images = tf.transpose(x if x.ndim == 4 else x[None], (0, 2, 3, 1))
    y = tf.nn.max_pool2d(images, ksize=window, strides=strides, padding=name or ((0, 0), *pads, (0, 0)))
    return tf.transpose(y, (0, 3, 1, 2)) if x.ndim == 4 else tf.transpose(y[0], (2, 0, 1))


@binding("avg_pool2d", api="tf.nn.avg_pool2d")
def avg_pool2d(
    x: Any,
    *,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    require(divisor_override is None, "there is no divisor_override")
    require(not count_include_pad or pair(padding) == (0, 0), "padding is never counted")
    window, strides = pair(kernel_size), pair(stride or kernel_size)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    images = tf.transpose(x if x.ndim == 4 else x[None], (0, 2, 3, 1))
    y = tf.nn.avg_pool2d(images, ksize=window, strides=strides, padding=name)
    return tf.transpose(y, (0, 3, 1, 2)) if x.ndim == 4 else tf.transpose(y[0], (2, 0, 1))
