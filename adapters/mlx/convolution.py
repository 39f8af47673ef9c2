"""Convolutions in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require
from ..windows import Size, conv_padding, window_spans


def through_layer(kind: Any, x: Any, kernel: Any, bias: Any, **options: Any) -> Any:
    """The kernel is (out, *size, in / groups). A layer of one spatial axis takes sizes as plain integers."""
    axis, size = 1 - kernel.ndim, kernel.shape[1:-1]
    layer = kind(x.shape[axis], kernel.shape[0], size if len(size) > 1 else size[0], bias=bias is not None, **options)
    layer.weight = kernel
    if bias is not None:
        layer.bias = bias
    y = mx.moveaxis(layer(mx.moveaxis(x if x.ndim == kernel.ndim else x[None], 1, -1)), -1, 1)
    return y if x.ndim == kernel.ndim else y[0]


def conv(
    kind: Any, x: Any, weight: Any, bias: Any, stride: Size, padding: Size | str, dilation: Size, **options: Any
) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    pads = conv_padding(x.shape[2 - weight.ndim :], window_spans(weight.shape[2:], dilation), stride, padding)
    require(all(before == after for before, after in pads), "both ends get the same padding")
    even = tuple(before for before, _ in pads) if len(pads) > 1 else pads[0][0]
    return through_layer(
        kind, x, mx.moveaxis(weight, 1, -1), bias, stride=stride, padding=even, dilation=dilation, **options
    )


def conv_transpose(
    kind: Any,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(groups == 1, "there are no groups")
    require(padding != "same", 'there is no padding="same"')
    options = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": output_padding}
    return through_layer(kind, x, mx.moveaxis(weight, 0, -1), bias, **options)


@binding("conv1d", api="mlx.nn.Conv1d", note="channels last; the kernel is (out, *size, in / groups)")
def conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return conv(nn.Conv1d, x, weight, bias, stride, padding, dilation, groups=groups)


@binding("conv2d", api="mlx.nn.Conv2d", note="channels last; the kernel is (out, *size, in / groups)")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return conv(nn.Conv2d, x, weight, bias, stride, padding, dilation, groups=groups)


@binding("conv3d", api="mlx.nn.Conv3d", note="channels last; the kernel is (out, *size, in / groups)")
def conv3d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(groups == 1, "there are no groups")
    return conv(nn.Conv3d, x, weight, bias, stride, padding, dilation)


@binding("conv2d", api="mlx.core.conv_general", note="channels last; the kernel is (out, *size, in / groups)")
def conv_general(
    x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(bias is None, "there is no bias")
    before, after = zip(
        *conv_padding(x.shape[-2:], window_spans(weight.shape[2:], dilation), stride, padding), strict=True
    )
    images, kernel = mx.moveaxis(x if x.ndim == 4 else x[None], 1, -1), mx.moveaxis(weight, 1, -1)
    y = mx.conv_general(
        images, kernel, stride=stride, padding=(before, after), kernel_dilation=dilation, groups=groups, flip=False
    )
    return mx.moveaxis(y if x.ndim == 4 else y[0], -1, -3)


@binding("conv_transpose1d", api="mlx.nn.ConvTranspose1d", note="channels last; the kernel is (out, *size, in)")
def conv_transpose1d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    return conv_transpose(nn.ConvTranspose1d, x, weight, bias, stride, padding, output_padding, groups, dilation)


@binding("conv_transpose2d", api="mlx.nn.ConvTranspose2d", note="channels last; the kernel is (out, *size, in)")
def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    return conv_transpose(nn.ConvTranspose2d, x, weight, bias, stride, padding, output_padding, groups, dilation)


@binding("conv_transpose3d", api="mlx.nn.ConvTranspose3d", note="channels last; the kernel is (out, *size, in)")
def conv_transpose3d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    return conv_transpose(nn.ConvTranspose3d, x, weight, bias, stride, padding, output_padding, groups, dilation)


@binding("depthwise_conv", api="mlx.nn.Conv2d", note="channels last; the kernel is (out, *size, 1)")
def depthwise_conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(weight.ndim == 4, "it is for two spatial axes")
    return conv(nn.Conv2d, x, weight, bias, stride, padding, dilation, groups=x.shape[-3])


@binding("depthwise_conv", api="mlx.nn.Conv1d", note="channels last; the kernel is (out, *size, 1)")
def depthwise_conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(weight.ndim == 3, "it is for one spatial axis")
    return conv(nn.Conv1d, x, weight, bias, stride, padding, dilation, groups=x.shape[-2])
