"""Pooling in Keras. Its layers with a fixed window only call these functions."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, padding_name, pool_padding, sizes
from .layout import channels_first, channels_last


@binding("max_pool1d", api="keras.ops.max_pool", note="channels are last")
def max_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 1) == (1,), "there is no dilation")
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-1:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = keras.ops.max_pool(channels_last(x, 1), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)


@binding("max_pool2d", api="keras.ops.max_pool", note="channels are last")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = keras.ops.max_pool(channels_last(x, 2), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)


@binding("max_pool2d", api="keras.ops.max_pool(data_format=channels_first)", back_end=True)
def max_pool2d_channels_first(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(x.ndim == 4, "there is one batch axis")
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-2:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    return keras.ops.max_pool(x, window, strides=strides, padding=name, data_format="channels_first")


@binding("max_pool3d", api="keras.ops.max_pool", note="channels are last")
def max_pool3d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 3) == (1, 1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 3), sizes(stride or kernel_size, 3)
    pads = pool_padding(x.shape[-3:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-3:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = keras.ops.max_pool(channels_last(x, 3), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)


@binding("avg_pool1d", api="keras.ops.average_pool", defaults={"count_include_pad": False}, note="channels are last")
def avg_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool, count_include_pad: bool
) -> Any:
    require(not count_include_pad or not any(sizes(padding, 1)), "padding is never counted")
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    name = padding_name(x.shape[-1:], window, strides, pads)
    require(name is not None, "padding is either SAME or VALID")
    y = keras.ops.average_pool(channels_last(x, 1), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)


@binding("avg_pool2d", api="keras.ops.average_pool", defaults={"count_include_pad": False}, note="channels are last")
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
    y = keras.ops.average_pool(channels_last(x, 2), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)


@binding("avg_pool3d", api="keras.ops.average_pool", defaults={"count_include_pad": False}, note="channels are last")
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
    y = keras.ops.average_pool(channels_last(x, 3), window, strides=strides, padding=name, data_format="channels_last")
    return channels_first(y, x.ndim)
