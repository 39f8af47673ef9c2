"""Pooling in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require
from ..windows import Size, crops_input, pool_padding, sizes


def pooled(layer: Any, x: Any, rank: int) -> Any:
    images = mx.moveaxis(x, -rank - 1, -1)
    return mx.moveaxis(layer(images) if x.ndim == rank + 2 else layer(images[None])[0], -1, -rank - 1)


@binding("max_pool1d", api="mlx.nn.MaxPool1d", note="channels are last")
def max_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(sizes(dilation, 1) == (1,), "there is no dilation")
    pads = pool_padding(x.shape[-1:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.MaxPool1d(kernel_size, stride=stride, padding=padding), x, 1)


@binding("max_pool2d", api="mlx.nn.MaxPool2d", note="channels are last")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    pads = pool_padding(x.shape[-2:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.MaxPool2d(kernel_size, stride=stride, padding=padding), x, 2)


@binding("max_pool3d", api="mlx.nn.MaxPool3d", note="channels are last")
def max_pool3d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(sizes(dilation, 3) == (1, 1, 1), "there is no dilation")
    pads = pool_padding(x.shape[-3:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.MaxPool3d(kernel_size, stride=stride, padding=padding), x, 3)


@binding("avg_pool1d", api="mlx.nn.AvgPool1d", note="channels are last")
def avg_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool, count_include_pad: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(count_include_pad or not any(sizes(padding, 1)), "padding is always counted")
    pads = pool_padding(x.shape[-1:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.AvgPool1d(kernel_size, stride=stride, padding=padding), x, 1)


@binding("avg_pool2d", api="mlx.nn.AvgPool2d", note="channels are last")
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
    require(not crops_input(padding), "padding cannot be negative")
    require(divisor_override is None, "there is no divisor_override")
    require(count_include_pad or not any(sizes(padding, 2)), "padding is always counted")
    pads = pool_padding(x.shape[-2:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.AvgPool2d(kernel_size, stride=stride, padding=padding), x, 2)


@binding("avg_pool3d", api="mlx.nn.AvgPool3d", note="channels are last")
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
    require(not crops_input(padding), "padding cannot be negative")
    require(divisor_override is None, "there is no divisor_override")
    require(count_include_pad or not any(sizes(padding, 3)), "padding is always counted")
    pads = pool_padding(x.shape[-3:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(all(a == b for a, b in pads), "there is no ceil mode")
    return pooled(nn.AvgPool3d(kernel_size, stride=stride, padding=padding), x, 3)
