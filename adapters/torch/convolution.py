"""Convolutions in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import Size, crops_input, sizes


@binding("conv1d", api="torch.nn.functional.conv1d")
def conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same" or max(sizes(stride, 1)) == 1, 'padding="same" takes no stride')
    return F.conv1d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


@binding("conv2d", api="torch.nn.functional.conv2d")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same" or max(sizes(stride, 2)) == 1, 'padding="same" takes no stride')
    return F.conv2d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


@binding("conv3d", api="torch.nn.functional.conv3d")
def conv3d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same" or max(sizes(stride, 3)) == 1, 'padding="same" takes no stride')
    return F.conv3d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


@binding("conv_transpose1d", api="torch.nn.functional.conv_transpose1d")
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
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same", 'there is no padding="same"')
    return F.conv_transpose1d(
        x, weight, bias, stride=stride, padding=padding, output_padding=output_padding, groups=groups, dilation=dilation
    )


@binding("conv_transpose2d", api="torch.nn.functional.conv_transpose2d")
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
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same", 'there is no padding="same"')
    return F.conv_transpose2d(
        x, weight, bias, stride=stride, padding=padding, output_padding=output_padding, groups=groups, dilation=dilation
    )


@binding("conv_transpose3d", api="torch.nn.functional.conv_transpose3d")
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
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(padding != "same", 'there is no padding="same"')
    return F.conv_transpose3d(
        x, weight, bias, stride=stride, padding=padding, output_padding=output_padding, groups=groups, dilation=dilation
    )


@binding("depthwise_conv", api="torch.nn.functional.conv2d")
def depthwise_conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(weight.ndim == 4, "it is for two spatial axes")
    require(padding != "same" or max(sizes(stride, 2)) == 1, 'padding="same" takes no stride')
    return F.conv2d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=x.shape[-3])


@binding("depthwise_conv", api="torch.nn.functional.conv1d")
def depthwise_conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(weight.ndim == 3, "it is for one spatial axis")
    require(padding != "same" or max(sizes(stride, 1)) == 1, 'padding="same" takes no stride')
    return F.conv1d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=x.shape[-2])


@binding("unfold", api="torch.nn.functional.unfold")
def unfold(x: Any, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.unfold(x, kernel_size, dilation=dilation, padding=padding, stride=stride)


@binding("fold", api="torch.nn.functional.fold")
def fold(x: Any, *, output_size: Size, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.fold(x, output_size, kernel_size, dilation=dilation, padding=padding, stride=stride)
