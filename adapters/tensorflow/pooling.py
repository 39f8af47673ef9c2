"""Pooling in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import Size, crops_input, padding_name, pool_padding, sizes
from .layout import channels_first, channels_last


@binding("max_pool1d", api="tf.nn.max_pool1d", note="channels are last")
def max_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(sizes(dilation, 1) == (1,), "there is no dilation")
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-1:], window, strides, pads)
    y = tf.nn.max_pool1d(channels_last(x, 1), ksize=window, strides=strides, padding=name or ((0, 0), *pads, (0, 0)))
    return channels_first(y, x.ndim)


@binding("max_pool2d", api="tf.nn.max_pool2d", note="channels are last")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    y = tf.nn.max_pool2d(channels_last(x, 2), ksize=window, strides=strides, padding=name or ((0, 0), *pads, (0, 0)))
    return channels_first(y, x.ndim)


@binding("max_pool3d", api="tf.nn.max_pool3d", note="channels are last")
def max_pool3d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 3) == (1, 1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 3), sizes(stride or kernel_size, 3)
    pads = pool_padding(x.shape[-3:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-3:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = tf.nn.max_pool3d(channels_last(x, 3), ksize=window, strides=strides, padding=name)
    return channels_first(y, x.ndim)


@binding(
    "max_pool_with_indices",
    api="tf.nn.max_pool_with_argmax",
    note="channels are last, and an index is (row * width + column) * channels + channel",
)
def max_pool_with_indices(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(x.ndim == 4, "it is for 2-d input")
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y, argmax = tf.nn.max_pool_with_argmax(
        channels_last(x, 2), ksize=window, strides=strides, padding=name, include_batch_in_index=False
    )
    return channels_first(y, 4), channels_first(argmax // x.shape[1], 4)


@binding("avg_pool1d", api="tf.nn.avg_pool1d", defaults={"count_include_pad": False}, note="channels are last")
def avg_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool, count_include_pad: bool
) -> Any:
    require(not count_include_pad or not any(sizes(padding, 1)), "padding is never counted")
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-1:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = tf.nn.avg_pool1d(channels_last(x, 1), ksize=window, strides=strides, padding=name)
    return channels_first(y, x.ndim)


@binding("avg_pool2d", api="tf.nn.avg_pool2d", defaults={"count_include_pad": False}, note="channels are last")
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
    require(not count_include_pad or not any(sizes(padding, 2)), "padding is never counted")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = tf.nn.avg_pool2d(channels_last(x, 2), ksize=window, strides=strides, padding=name)
    return channels_first(y, x.ndim)


@binding("avg_pool3d", api="tf.nn.avg_pool3d", defaults={"count_include_pad": False}, note="channels are last")
def avg_pool3d(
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
    require(not count_include_pad or not any(sizes(padding, 3)), "padding is never counted")
    window, strides = sizes(kernel_size, 3), sizes(stride or kernel_size, 3)
    pads = pool_padding(x.shape[-3:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-3:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = tf.nn.avg_pool3d(channels_last(x, 3), ksize=window, strides=strides, padding=name)
    return channels_first(y, x.ndim)
