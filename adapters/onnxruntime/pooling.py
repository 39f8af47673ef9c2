"""Pooling as ONNX nodes."""

import math
from typing import Any

from ..binding import binding, require
from ..windows import Size, crops_input, sizes
from .graph import batched, constant, node, reshaped, unbatched


def window(rank: int, kernel_size: Size, stride: Size | None, padding: Size) -> dict[str, Any]:
    require(not crops_input(padding), "padding cannot be negative")
    kernel = sizes(kernel_size, rank)
    return {"kernel_shape": kernel, "strides": sizes(stride or kernel, rank), "pads": sizes(padding, rank) * 2}


@binding("max_pool1d", api="ai.onnx.MaxPool", defaults={"stride": 1}, settings={"rank": 1})
@binding("max_pool2d", api="ai.onnx.MaxPool", defaults={"stride": 1}, settings={"rank": 2})
@binding("max_pool3d", api="ai.onnx.MaxPool", defaults={"stride": 1}, settings={"rank": 3})
def max_pool(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool, rank: int
) -> Any:
    where = window(rank, kernel_size, stride, padding)
    y = node("MaxPool", batched(x, rank), **where, dilations=sizes(dilation, rank), ceil_mode=ceil_mode)
    return unbatched(y, x, rank)


@binding(
    "max_pool_with_indices", api="ai.onnx.MaxPool", defaults={"stride": 1}, note="an index counts along all the axes"
)
def max_pool_with_indices(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    where = window(x.ndim - 2, kernel_size, stride, padding)
    y, indices = node("MaxPool", x, outputs=2, **where, dilations=sizes(dilation, x.ndim - 2), ceil_mode=ceil_mode)
    return y, node("Mod", indices, math.prod(x.shape[2:]) or 1)


@binding(
    "avg_pool1d", api="ai.onnx.AveragePool", defaults={"stride": 1, "count_include_pad": False}, settings={"rank": 1}
)
@binding(
    "avg_pool2d", api="ai.onnx.AveragePool", defaults={"stride": 1, "count_include_pad": False}, settings={"rank": 2}
)
@binding(
    "avg_pool3d", api="ai.onnx.AveragePool", defaults={"stride": 1, "count_include_pad": False}, settings={"rank": 3}
)
def avg_pool(
    x: Any,
    *,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
    rank: int,
) -> Any:
    require(divisor_override is None, "there is no other divisor")
    where = window(rank, kernel_size, stride, padding)
    y = node("AveragePool", batched(x, rank), **where, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return unbatched(y, x, rank)


@binding("lp_pool1d", api="ai.onnx.LpPool", defaults={"stride": 1}, settings={"rank": 1})
@binding("lp_pool2d", api="ai.onnx.LpPool", defaults={"stride": 1}, settings={"rank": 2})
@binding("lp_pool3d", api="ai.onnx.LpPool", defaults={"stride": 1}, settings={"rank": 3})
def lp_pool(x: Any, *, norm_type: float, kernel_size: Size, stride: Size | None, ceil_mode: bool, rank: int) -> Any:
    require(float(norm_type).is_integer(), "p is a whole number")
    require(norm_type != 1, "it takes absolute values, so p = 1 is no sum")
    y = node("LpPool", batched(x, rank), **window(rank, kernel_size, stride, 0), p=int(norm_type), ceil_mode=ceil_mode)
    return unbatched(y, x, rank)


@binding("global_avg_pool", api="ai.onnx.GlobalAveragePool", defaults={"keepdim": True})
def global_avg_pool(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(mask is None, "there is no mask")
    y = node("GlobalAveragePool", x)
    return y if keepdim else reshaped(y, x.shape[:2])


@binding("global_max_pool", api="ai.onnx.GlobalMaxPool", defaults={"keepdim": True})
def global_max_pool(x: Any, *, keepdim: bool) -> Any:
    y = node("GlobalMaxPool", x)
    return y if keepdim else reshaped(y, x.shape[:2])


@binding("max_unpool1d", api="ai.onnx.MaxUnpool", note="an index counts along all the axes", settings={"rank": 1})
@binding("max_unpool2d", api="ai.onnx.MaxUnpool", note="an index counts along all the axes", settings={"rank": 2})
@binding("max_unpool3d", api="ai.onnx.MaxUnpool", note="an index counts along all the axes", settings={"rank": 3})
def max_unpool(
    x: Any, indices: Any, *, kernel_size: Size, stride: Size | None, padding: Size, output_size: Size | None, rank: int
) -> Any:
    where = window(rank, kernel_size, stride, padding)
    axes = zip(x.shape[-rank:], where["strides"], where["kernel_shape"], sizes(padding, rank), strict=True)
    lengths = tuple((n - 1) * s + k - 2 * p for n, s, k, p in axes)
    require(sizes(output_size or lengths, rank) == lengths, "an index counts in the output's default size")
    starts = [plane * math.prod(lengths) for plane in range(math.prod(x.shape[:-rank]))]
    flat = node("Add", indices, reshaped(constant(x, starts, indices.dtype), (*x.shape[:-rank], *[1] * rank)))
    places = flat if x.ndim == rank + 2 else node("Unsqueeze", flat, [0])
    return unbatched(node("MaxUnpool", batched(x, rank), places, **where), x, rank)
