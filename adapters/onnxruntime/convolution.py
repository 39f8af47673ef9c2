"""Convolutions as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from ..windows import Size, conv_padding, crops_input, output_crops, pair, sizes, window_spans
from .graph import batched, begins_then_ends, node, reshaped, unbatched


@binding("conv1d", api="ai.onnx.Conv")
@binding("conv2d", api="ai.onnx.Conv")
@binding("conv3d", api="ai.onnx.Conv")
def conv(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    rank = weight.ndim - 2
    pads = begins_then_ends(conv_padding(x.shape[-rank:], window_spans(weight.shape[2:], dilation), stride, padding))
    automatic = padding == "same" and max(sizes(dilation, rank)) == 1  # it refuses that for a dilated kernel
    ends = {"auto_pad": "SAME_UPPER"} if automatic else {"pads": pads}
    steps = {"strides": sizes(stride, rank), "dilations": sizes(dilation, rank)}
    return unbatched(node("Conv", batched(x, rank), weight, bias, group=groups, **steps, **ends), x, rank)


@binding("depthwise_conv", api="ai.onnx.Conv")
def depthwise_conv(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    return conv(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=x.shape[1 - weight.ndim])


@binding("conv_transpose1d", api="ai.onnx.ConvTranspose")
@binding("conv_transpose2d", api="ai.onnx.ConvTranspose")
@binding("conv_transpose3d", api="ai.onnx.ConvTranspose")
def conv_transpose(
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
    require(not crops_input(padding), "padding cannot be negative")
    rank = weight.ndim - 2
    extras = zip(sizes(output_padding, rank), sizes(stride, rank), strict=True)
    require(all(extra < step for extra, step in extras), "output_padding must be less than the stride")
    ends: dict[str, Any] = {"auto_pad": "SAME_UPPER"}
    if not isinstance(padding, str):
        ends = {"pads": sizes(padding, rank) * 2, "output_padding": sizes(output_padding, rank)}
    crops = output_crops(window_spans(weight.shape[2:], dilation), stride, padding, output_padding)
    require(padding != "same" or min(begins_then_ends(crops)) >= 0, "it cannot lengthen the output to make it the same")
    steps = {"strides": sizes(stride, rank), "dilations": sizes(dilation, rank)}
    return unbatched(node("ConvTranspose", batched(x, rank), weight, bias, group=groups, **steps, **ends), x, rank)


@binding("fold", api="ai.onnx.Col2Im")
def fold(x: Any, *, output_size: Size, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    window = {"dilations": pair(dilation), "pads": pair(padding) * 2, "strides": pair(stride)}
    return unbatched(node("Col2Im", batched(x, 1), pair(output_size), pair(kernel_size), **window), x, 1)


@binding("causal_conv1d", api="ai.onnx.CausalConvWithState")
def causal_conv1d(x: Any, weight: Any, bias: Any, initial_state: Any, *, dilation: int, activation: str | None) -> Any:
    require(dilation == 1, "there is no dilation")
    inputs = (x, one_for_each_channel(x, weight), bias, initial_state)
    return node("CausalConvWithState", *inputs, outputs=2, activation=activation, opset=27)[0]


@binding("causal_conv1d", api="com.microsoft.CausalConvWithState")
def dilated_causal_conv1d(
    x: Any, weight: Any, bias: Any, initial_state: Any, *, dilation: int, activation: str | None
) -> Any:
    inputs = (x, one_for_each_channel(x, weight), bias, initial_state)
    attributes = {"activation": activation, "dilation": None if dilation == 1 else dilation}
    return node("com.microsoft.CausalConvWithState", *inputs, outputs=2, **attributes)[0]


def one_for_each_channel(x: Any, weight: Any) -> Any:
    require(weight.shape[:-1] in (x.shape[1:2], (x.shape[1], 1)), "each channel has one filter of its own")
    return reshaped(weight, (x.shape[1], 1, weight.shape[-1]))
