"""Convolutions in NNlib and Flux."""

from typing import Any

import numpy as np

from ..binding import binding, require
from ..windows import Padding, Size, conv_padding, crops_input, output_crops, pair, sizes, window_spans
from .linear import FIELDS
from .program import Array, Program, Shape, backwards, batched, julia, or_false, unbatched

GEOMETRY = "stride=$stride, pad=$pad, dilation=$dilation"


def flat_padding(pads: Padding) -> Shape:
    """Before and after, for each of Julia's axes in turn."""
    return tuple(width for both in reversed(pads) for width in both)


def _geometry(stride: Size, pads: Padding, dilation: Size) -> dict[str, Any]:
    steps, gaps = (backwards(sizes(size, len(pads))) for size in (stride, dilation))
    return {"stride": steps, "pad": flat_padding(pads), "dilation": gaps}


def _padded(x: Array, kernel: Shape, stride: Size, padding: Size | str, dilation: Size) -> dict[str, Any]:
    require(not crops_input(padding), "padding cannot be negative")
    pads = conv_padding(x.shape[-len(kernel) :], window_spans(kernel, dilation), stride, padding)
    return _geometry(stride, pads, dilation)


def _flipped(weight: Array) -> Array:
    return np.flip(weight, tuple(range(2, weight.ndim)))


@binding("conv1d", api="NNlib.conv", note="it flips the kernel, unless flipped=true")
@binding("conv2d", api="NNlib.conv", note="it flips the kernel, unless flipped=true")
@binding("conv3d", api="NNlib.conv", note="it flips the kernel, unless flipped=true")
def conv(
    x: Array, weight: Array, bias: Array | None, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Program:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(bias is None, "there is no bias")
    call = f"NNlib.conv($x, $weight; {GEOMETRY}, groups=$groups, flipped=true)"
    geometry = _padded(x, weight.shape[2:], stride, padding, dilation)
    program = julia(call, x=batched(x, weight.ndim), weight=weight, groups=groups, **geometry)
    return unbatched(program, x, weight.ndim).having(kernel=True)


@binding("conv1d", api="Flux.Conv", note="it flips the kernel, and SamePad puts the odd element first")
@binding("conv2d", api="Flux.Conv", note="it flips the kernel, and SamePad puts the odd element first")
@binding("conv3d", api="Flux.Conv", note="it flips the kernel, and SamePad puts the odd element first")
def conv_layer(
    x: Array, weight: Array, bias: Array | None, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Program:
    layer = f"Flux.Conv($weight, $bias; {GEOMETRY}, groups=$groups)"
    return _layer(layer, x, weight, bias, groups=groups, **_padded(x, weight.shape[2:], stride, padding, dilation))


@binding("conv_transpose1d", api="Flux.ConvTranspose", note="it flips the kernel")
@binding("conv_transpose2d", api="Flux.ConvTranspose", note="it flips the kernel")
@binding("conv_transpose3d", api="Flux.ConvTranspose", note="it flips the kernel")
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Program:
    require(not crops_input(padding), "padding cannot be negative")
    rank = weight.ndim - 2
    crops = output_crops(window_spans(weight.shape[2:], dilation), stride, padding, 0)
    extra = [more + max(-after, 0) for more, (_, after) in zip(sizes(output_padding, rank), crops, strict=True)]
    steps = zip(extra, sizes(stride, rank), strict=True)
    require(all(more < step for more, step in steps), "the output padding is less than the stride")
    geometry = _geometry(stride, tuple((before, max(after, 0)) for before, after in crops), dilation)
    layer = f"Flux.ConvTranspose($weight, $bias; {GEOMETRY}, groups=$groups{', outpad=$outpad' if any(extra) else ''})"
    return _layer(layer, x, weight, bias, groups=groups, outpad=backwards(extra), **geometry)


def _layer(layer: str, x: Array, weight: Array, bias: Array | None, **values: Any) -> Program:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    arrays = {"x": batched(x, weight.ndim), "weight": _flipped(weight), "bias": or_false(bias)}
    program = julia("layer($x)", layer=layer, fields=FIELDS, **arrays, **values)
    return unbatched(program, x, weight.ndim).having(kernel=True)


@binding("depthwise_conv", api="NNlib.depthwiseconv", note="it flips the kernel, unless flipped=true")
def depthwise_conv(
    x: Array, weight: Array, bias: Array | None, *, stride: Size, padding: Size | str, dilation: Size
) -> Program:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(bias is None, "there is no bias")
    images, kernel = batched(x, weight.ndim), weight.shape[2:]
    require(images.shape[1] > 0, "without channels, the weight has no multiplier")
    by_channel = weight.reshape(images.shape[1], len(weight) // images.shape[1], *kernel)
    call = f"NNlib.depthwiseconv($x, $weight; {GEOMETRY}, flipped=true)"
    program = julia(call, x=images, weight=by_channel, **_padded(x, kernel, stride, padding, dilation))
    return unbatched(program, x, weight.ndim).having(kernel=True)


@binding("unfold", api="NNlib.unfold")
def unfold(x: Array, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Program:
    geometry = _padded(x, pair(kernel_size), stride, padding, dilation)
    call, kernel = f"NNlib.unfold($x, $kernel; {GEOMETRY})", (*backwards(pair(kernel_size)), x.shape[-3], 1)
    return unbatched(julia(call, x=batched(x, 4), kernel=kernel, **geometry), x, 4).having(kernel=True)


@binding("fold", api="NNlib.fold")
def fold(x: Array, *, output_size: Size, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Program:
    require(not crops_input(padding), "padding cannot be negative")
    columns, (height, width) = batched(x, 3), pair(kernel_size)
    channels = columns.shape[1] // (height * width)
    geometry = _geometry(stride, tuple((p, p) for p in pair(padding)), dilation)
    size, kernel = (*backwards(pair(output_size)), channels, len(columns)), (width, height, channels, 1)
    program = julia(f"NNlib.fold($x, $size, $kernel; {GEOMETRY})", x=columns, size=size, kernel=kernel, **geometry)
    return unbatched(program, x, 3).having(kernel=True)
