"""Calls of convolutions and padding."""

from __future__ import annotations

from typing import Any

from .readers import F, Spelt, reads, sizes


@reads("conv1d", "conv1d")
@reads("conv2d", "conv2d")
@reads("conv3d", "conv3d")
def conv(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Spelt:
    padding = 0 if isinstance(padding, str) and padding == "valid" else sizes(padding)
    options = {"stride": sizes(stride), "padding": padding, "dilation": sizes(dilation), "groups": groups}
    return Spelt(op, F + op, {"x": input, "weight": weight, "bias": bias}, options)


@reads("conv_transpose1d", "conv_transpose1d")
@reads("conv_transpose2d", "conv_transpose2d")
@reads("conv_transpose3d", "conv_transpose3d")
def conv_transpose(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Spelt:
    plain = conv(op, input, weight, bias, stride, padding, dilation, groups)
    return Spelt(op, F + op, plain.tensors, {**plain.options, "output_padding": sizes(output_padding)})


@reads("conv_tbc")
def conv_tbc(input: Any, weight: Any, bias: Any, pad: int = 0) -> Spelt:
    return Spelt("conv_tbc", F + "conv_tbc", {"x": input, "weight": weight, "bias": bias}, {"pad": pad})


@reads("convolution")
def convolution(
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Spelt | None:
    rank = weight.ndim - 2
    if rank not in (1, 2, 3):
        return None
    if transposed:
        op = f"conv_transpose{rank}d"
        return conv_transpose(op, input, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(f"conv{rank}d", input, weight, bias, stride, padding, dilation, groups)


@reads("F.unfold im2col")
def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Spelt:
    options = {"kernel_size": kernel_size, "dilation": dilation, "padding": padding, "stride": stride}
    return Spelt("unfold", F + "unfold", {"x": input}, {name: sizes(size) for name, size in options.items()})


@reads("F.fold col2im")
def fold(input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Spelt:
    windows = unfold(input, kernel_size, dilation, padding, stride).options
    return Spelt("fold", F + "fold", {"x": input}, {"output_size": sizes(output_size), **windows})


@reads("F.pad pad")
def pad(input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> Spelt | None:
    if not input.ndim:
        return None
    filling = {"value": float(value)} if mode == "constant" and value else {}
    return Spelt(f"pad_{mode}", F + "pad", {"x": input}, {"pad": tuple(pad) or (0, 0), **filling})


@reads("constant_pad_nd")
def constant_pad(input: Any, widths: Any, value: float = 0) -> Spelt | None:
    return pad(input, widths, "constant", value)
