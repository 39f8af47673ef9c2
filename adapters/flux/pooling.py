"""Pooling in NNlib and Flux."""

import math
from collections.abc import Sequence
from typing import Any

from ..binding import binding, require
from ..windows import Size, crops_input, pool_padding, sizes
from .convolution import flat_padding
from .program import Array, Program, backwards, batched, julia, unbatched

OutputSize = int | Sequence[int | None]


def _pool(
    call: str, rank: int, x: Array, kernel: Size, stride: Size | None, padding: Size, ceil_mode: bool, **values: Any
) -> Program:
    require(not crops_input(padding), "padding cannot be negative")
    stride = stride or kernel
    pad = flat_padding(pool_padding(x.shape[-rank:], kernel, stride, padding, ceil_mode))
    window, steps = backwards(sizes(kernel, rank)), backwards(sizes(stride, rank))
    program = julia(call, x=batched(x, rank + 2), kernel=window, stride=steps, pad=pad, **values)
    return unbatched(program, x, rank + 2).having(kernel=True)


def _max_pool(
    rank: int, x: Array, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Program:
    if set(sizes(dilation, rank)) == {1}:
        call = "NNlib.maxpool($x, $kernel; stride=$stride, pad=$pad)"
        return _pool(call, rank, x, kernel_size, stride, padding, ceil_mode)
    require(not ceil_mode, "a dilated window has no ceil mode")
    call = "NNlib.maxpool($x, NNlib.PoolDims($x, $kernel; stride=$stride, padding=$pad, dilation=$dilation))"
    return _pool(call, rank, x, kernel_size, stride, padding, False, dilation=backwards(sizes(dilation, rank)))


def _avg_pool(
    rank: int,
    x: Array,
    *,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Program:
    require(divisor_override is None, "there is no divisor_override")
    pads = pool_padding(x.shape[-rank:], kernel_size, stride or kernel_size, padding, ceil_mode)
    require(not count_include_pad or all(before == after for before, after in pads), "there is no ceil mode")
    counting = "" if count_include_pad else ", count_include_pad=false"
    call = f"NNlib.meanpool($x, $kernel; stride=$stride, pad=$pad{counting})"
    return _pool(call, rank, x, kernel_size, stride, padding, ceil_mode)


def _lp_pool(
    rank: int, x: Array, *, norm_type: float, kernel_size: Size, stride: Size | None, ceil_mode: bool
) -> Program:
    require(math.isfinite(norm_type), "p is finite")
    call = "NNlib.lpnormpool($x, $p, $kernel; stride=$stride, pad=$pad)"
    return _pool(call, rank, x, kernel_size, stride, 0, ceil_mode, p=norm_type if norm_type % 1 else int(norm_type))


def _adaptive(name: str, rank: int, x: Array, output_size: OutputSize) -> Program:
    lengths = x.shape[-rank:]
    given = [output_size] * rank if isinstance(output_size, int) else output_size
    counts = [length if count is None else count for length, count in zip(lengths, given, strict=True)]
    require(all(map(_same_windows, lengths, counts)), "its windows all have one size and one stride")
    program = julia("layer($x)", layer=f"Flux.{name}($size)", x=batched(x, rank + 2), size=backwards(counts))
    return unbatched(program, x, rank + 2).having(kernel=True)


def _same_windows(length: int, count: int) -> bool:
    stride = length // count
    size = length - (count - 1) * stride
    ours = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
    return stride > 0 and ours == [(i * stride, i * stride + size) for i in range(count)]


def _whole(name: str, x: Array, keepdim: bool) -> Program:
    program = julia("layer($x)", layer=f"Flux.{name}()", x=x).having(kernel=True)
    return program if keepdim else program.having(shape=lambda shape: shape[:2])


@binding("max_pool1d", api="NNlib.maxpool")
def max_pool1d(x: Array, **options: Any) -> Program:
    return _max_pool(1, x, **options)


@binding("max_pool2d", api="NNlib.maxpool")
def max_pool2d(x: Array, **options: Any) -> Program:
    return _max_pool(2, x, **options)


@binding("max_pool3d", api="NNlib.maxpool")
def max_pool3d(x: Array, **options: Any) -> Program:
    return _max_pool(3, x, **options)


@binding("avg_pool1d", api="NNlib.meanpool")
def avg_pool1d(x: Array, **options: Any) -> Program:
    return _avg_pool(1, x, **options)


@binding("avg_pool2d", api="NNlib.meanpool")
def avg_pool2d(x: Array, **options: Any) -> Program:
    return _avg_pool(2, x, **options)


@binding("avg_pool3d", api="NNlib.meanpool")
def avg_pool3d(x: Array, **options: Any) -> Program:
    return _avg_pool(3, x, **options)


@binding("lp_pool1d", api="NNlib.lpnormpool")
def lp_pool1d(x: Array, **options: Any) -> Program:
    return _lp_pool(1, x, **options)


@binding("lp_pool2d", api="NNlib.lpnormpool")
def lp_pool2d(x: Array, **options: Any) -> Program:
    return _lp_pool(2, x, **options)


@binding("lp_pool3d", api="NNlib.lpnormpool")
def lp_pool3d(x: Array, **options: Any) -> Program:
    return _lp_pool(3, x, **options)


@binding("adaptive_avg_pool1d", api="Flux.AdaptiveMeanPool", note="its windows all have one size and one stride")
def adaptive_avg_pool1d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMeanPool", 1, x, output_size)


@binding("adaptive_avg_pool2d", api="Flux.AdaptiveMeanPool", note="its windows all have one size and one stride")
def adaptive_avg_pool2d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMeanPool", 2, x, output_size)


@binding("adaptive_avg_pool3d", api="Flux.AdaptiveMeanPool", note="its windows all have one size and one stride")
def adaptive_avg_pool3d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMeanPool", 3, x, output_size)


@binding("adaptive_max_pool1d", api="Flux.AdaptiveMaxPool", note="its windows all have one size and one stride")
def adaptive_max_pool1d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMaxPool", 1, x, output_size)


@binding("adaptive_max_pool2d", api="Flux.AdaptiveMaxPool", note="its windows all have one size and one stride")
def adaptive_max_pool2d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMaxPool", 2, x, output_size)


@binding("adaptive_max_pool3d", api="Flux.AdaptiveMaxPool", note="its windows all have one size and one stride")
def adaptive_max_pool3d(x: Array, *, output_size: OutputSize) -> Program:
    return _adaptive("AdaptiveMaxPool", 3, x, output_size)


@binding("global_avg_pool", api="Flux.GlobalMeanPool", defaults={"keepdim": True})
def global_avg_pool(x: Array, mask: Array | None, *, keepdim: bool) -> Program:
    require(mask is None, "there is no mask")
    return _whole("GlobalMeanPool", x, keepdim)


@binding("global_max_pool", api="Flux.GlobalMaxPool", defaults={"keepdim": True})
def global_max_pool(x: Array, *, keepdim: bool) -> Program:
    return _whole("GlobalMaxPool", x, keepdim)
