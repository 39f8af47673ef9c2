"""Pooling in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import Size, crops_input, sizes


@binding("max_pool1d", api="torch.nn.functional.max_pool1d")
def max_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.max_pool1d(x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)


@binding("max_pool2d", api="torch.nn.functional.max_pool2d")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.max_pool2d(x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)


@binding("max_pool3d", api="torch.nn.functional.max_pool3d")
def max_pool3d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.max_pool3d(x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)


@binding("max_pool_with_indices", api="torch.nn.functional.max_pool2d_with_indices")
def max_pool2d_with_indices(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(x.ndim == 4, "it is for 2-d input")
    y, indices = F.max_pool2d_with_indices(
        x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode, return_indices=True
    )
    return y, indices


@binding("max_pool_with_indices", api="torch.nn.functional.max_pool1d_with_indices")
def max_pool1d_with_indices(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(x.ndim == 3, "it is for 1-d input")
    y, indices = F.max_pool1d_with_indices(
        x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode, return_indices=True
    )
    return y, indices


@binding("max_pool_with_indices", api="torch.nn.functional.max_pool3d_with_indices")
def max_pool3d_with_indices(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(x.ndim == 5, "it is for 3-d input")
    y, indices = F.max_pool3d_with_indices(
        x, kernel_size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode, return_indices=True
    )
    return y, indices


@binding("avg_pool1d", api="torch.nn.functional.avg_pool1d")
def avg_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool, count_include_pad: bool
) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    return F.avg_pool1d(
        x, kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode, count_include_pad=count_include_pad
    )


@binding("avg_pool2d", api="torch.nn.functional.avg_pool2d")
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
    return F.avg_pool2d(
        x,
        kernel_size,
        stride=stride,
        padding=padding,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )


@binding("avg_pool3d", api="torch.nn.functional.avg_pool3d")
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
    return F.avg_pool3d(
        x,
        kernel_size,
        stride=stride,
        padding=padding,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )


@binding("lp_pool1d", api="torch.nn.functional.lp_pool1d")
def lp_pool1d(x: Any, *, norm_type: float, kernel_size: Size, stride: Size | None, ceil_mode: bool) -> Any:
    return F.lp_pool1d(x, norm_type, sizes(kernel_size, 1)[0], stride=stride, ceil_mode=ceil_mode)


@binding("lp_pool2d", api="torch.nn.functional.lp_pool2d")
def lp_pool2d(x: Any, *, norm_type: float, kernel_size: Size, stride: Size | None, ceil_mode: bool) -> Any:
    return F.lp_pool2d(x, norm_type, kernel_size, stride=stride, ceil_mode=ceil_mode)


@binding("lp_pool3d", api="torch.nn.functional.lp_pool3d")
def lp_pool3d(x: Any, *, norm_type: float, kernel_size: Size, stride: Size | None, ceil_mode: bool) -> Any:
    return F.lp_pool3d(x, norm_type, kernel_size, stride=stride, ceil_mode=ceil_mode)


@binding("max_unpool1d", api="torch.nn.functional.max_unpool1d")
def max_unpool1d(
    x: Any, indices: Any, *, kernel_size: Size, stride: Size | None, padding: Size, output_size: Size | None
) -> Any:
    size = output_size and sizes(output_size, 1)
    return F.max_unpool1d(x, indices, kernel_size, stride=stride, padding=padding, output_size=size)


@binding("max_unpool2d", api="torch.nn.functional.max_unpool2d")
def max_unpool2d(
    x: Any, indices: Any, *, kernel_size: Size, stride: Size | None, padding: Size, output_size: Size | None
) -> Any:
    size = output_size and sizes(output_size, 2)
    return F.max_unpool2d(x, indices, kernel_size, stride=stride, padding=padding, output_size=size)


@binding("max_unpool3d", api="torch.nn.functional.max_unpool3d")
def max_unpool3d(
    x: Any, indices: Any, *, kernel_size: Size, stride: Size | None, padding: Size, output_size: Size | None
) -> Any:
    size = output_size and sizes(output_size, 3)
    return F.max_unpool3d(x, indices, kernel_size, stride=stride, padding=padding, output_size=size)
