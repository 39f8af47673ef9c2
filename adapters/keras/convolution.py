"""Convolutions in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, conv_padding_name, crops_input, pair, sizes, window_spans
from .layers import call_with, layer_dtype
from .layout import channels_first, channels_last


def kernel_of(weight: Any) -> Any:
    return keras.ops.transpose(weight, (*range(2, weight.ndim), 1, 0))


def depthwise_kernel_of(weight: Any, x: Any) -> Any:
    return keras.ops.reshape(kernel_of(weight), (*weight.shape[2:], x.shape[1 - weight.ndim], -1))


def named_padding(x: Any, weight: Any, stride: Size, padding: Size | str, dilation: Size) -> str:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    name = conv_padding_name(x.shape[2 - weight.ndim :], window_spans(weight.shape[2:], dilation), stride, padding)
    require(name is not None, 'padding is either "same" or "valid"')
    return str(name).lower()


def through_layer(
    kind: Any, x: Any, kernels: list[Any], bias: Any, stride: Size, dilation: Size, **options: Any
) -> Any:
    rank = kernels[0].ndim - 2
    require(max(sizes(stride, rank)) == 1 or max(sizes(dilation, rank)) == 1, "a dilation takes no stride")
    layer = kind(
        kernel_size=tuple(kernels[0].shape[:rank]),
        strides=stride,
        dilation_rate=dilation,
        data_format="channels_last",
        use_bias=bias is not None,
        dtype=layer_dtype(x, *kernels, bias),
        **options,
    )
    images = channels_last(x, rank)
    layer.build(images.shape)
    return channels_first(call_with(layer, [*kernels, bias], images), x.ndim)


def through_op(function: Any, x: Any, kernels: list[Any], stride: Size, padding: str, dilation: Size) -> Any:
    images = channels_last(x, kernels[0].ndim - 2)
    y = function(images, *kernels, strides=stride, padding=padding, data_format="channels_last", dilation_rate=dilation)
    return channels_first(y, x.ndim)


def conv(
    kind: Any, x: Any, weight: Any, bias: Any, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    name = named_padding(x, weight, stride, padding, dilation)
    options = {"filters": weight.shape[0], "padding": name, "groups": groups, "kernel_initializer": "zeros"}
    return through_layer(kind, x, [kernel_of(weight)], bias, stride, dilation, **options)


@binding("conv1d", api="keras.layers.Conv1D", note="channels last; the kernel is (*size, in / groups, out)")
def conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return conv(keras.layers.Conv1D, x, weight, bias, stride, padding, dilation, groups)


@binding("conv2d", api="keras.layers.Conv2D", note="channels last; the kernel is (*size, in / groups, out)")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return conv(keras.layers.Conv2D, x, weight, bias, stride, padding, dilation, groups)


@binding("conv2d", api="keras.layers.Conv2D(data_format=channels_first)", back_end=True)
def conv2d_channels_first(
    x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    require(x.ndim == 4, "there is one batch axis")
    require(pair(stride) == (1, 1) or pair(dilation) == (1, 1), "a dilation takes no stride")
    layer = keras.layers.Conv2D(
        weight.shape[0],
        tuple(weight.shape[2:]),
        strides=stride,
        padding=named_padding(x, weight, stride, padding, dilation),
        data_format="channels_first",
        dilation_rate=dilation,
        groups=groups,
        use_bias=bias is not None,
        kernel_initializer="zeros",
        dtype=layer_dtype(x, weight, bias),
    )
    layer.build(x.shape)
    return call_with(layer, [kernel_of(weight), bias], x)


@binding("conv3d", api="keras.layers.Conv3D", note="channels last; the kernel is (*size, in / groups, out)")
def conv3d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return conv(keras.layers.Conv3D, x, weight, bias, stride, padding, dilation, groups)


# Unlike the layers, the op takes a stride together with a dilation.
@binding("conv2d", api="keras.ops.nn.conv", note="channels last; the kernel is (*size, in / groups, out)")
def conv_op(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(bias is None, "there is no bias")
    name = named_padding(x, weight, stride, padding, dilation)
    return through_op(keras.ops.nn.conv, x, [kernel_of(weight)], stride, name, dilation)


@binding(
    "depthwise_conv", api="keras.ops.nn.depthwise_conv", note="channels last; the kernel is (*size, in, multiplier)"
)
def depthwise_conv(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(bias is None, "there is no bias")
    name = named_padding(x, weight, stride, padding, dilation)
    return through_op(keras.ops.nn.depthwise_conv, x, [depthwise_kernel_of(weight, x)], stride, name, dilation)


@binding(
    "depthwise_conv", api="keras.layers.DepthwiseConv2D", note="channels last; the kernel is (*size, in, multiplier)"
)
def depthwise_layer(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(weight.ndim == 4, "it is for two spatial axes")
    name, kernel = named_padding(x, weight, stride, padding, dilation), depthwise_kernel_of(weight, x)
    options = {"depth_multiplier": kernel.shape[-1], "padding": name, "depthwise_initializer": "zeros"}
    return through_layer(keras.layers.DepthwiseConv2D, x, [kernel], bias, stride, dilation, **options)


@binding(
    "separable_conv",
    api="keras.ops.nn.separable_conv",
    note="channels last; the kernels are (*size, in, multiplier) and (1, 1, in * multiplier, out)",
)
def separable_conv(
    x: Any,
    depthwise_weight: Any,
    pointwise_weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Any:
    require(bias is None, "there is no bias")
    name = named_padding(x, depthwise_weight, stride, padding, dilation)
    kernels = [depthwise_kernel_of(depthwise_weight, x), kernel_of(pointwise_weight)]
    return through_op(keras.ops.nn.separable_conv, x, kernels, stride, name, dilation)


@binding(
    "separable_conv",
    api="keras.layers.SeparableConv2D",
    note="channels last; the kernels are (*size, in, multiplier) and (1, 1, in * multiplier, out)",
)
def separable_layer(
    x: Any,
    depthwise_weight: Any,
    pointwise_weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Any:
    require(depthwise_weight.ndim == 4, "it is for two spatial axes")
    kernels = [depthwise_kernel_of(depthwise_weight, x), kernel_of(pointwise_weight)]
    return through_layer(
        keras.layers.SeparableConv2D,
        x,
        kernels,
        bias,
        stride,
        dilation,
        filters=pointwise_weight.shape[0],
        depth_multiplier=kernels[0].shape[-1],
        padding=named_padding(x, depthwise_weight, stride, padding, dilation),
        depthwise_initializer="zeros",
        pointwise_initializer="zeros",
    )


@binding("unfold", api="keras.ops.nn.unfold")
def unfold(x: Any, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    y = keras.ops.nn.unfold(
        x if x.ndim == 4 else x[None, ...], kernel_size, dilation=dilation, padding=padding, stride=stride
    )
    return y if x.ndim == 4 else y[0]


@binding(
    "unfold",
    api="keras.ops.image.extract_patches",
    defaults={"stride": "kernel_size"},
    note="channels last, within a patch too",
)
def extract_patches(x: Any, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    require(pair(stride) == (1, 1) or pair(dilation) == (1, 1), "a dilation takes no stride")
    name = conv_padding_name(x.shape[-2:], window_spans(pair(kernel_size), dilation), stride, padding)
    require(name is not None, 'padding is either "same" or "valid"')
    patches = keras.ops.image.extract_patches(
        channels_last(x, 2),
        size=kernel_size,
        strides=pair(stride),
        dilation_rate=dilation,
        padding=str(name).lower(),
        data_format="channels_last",
    )
    images, height, width, depth = patches.shape
    by_tap = keras.ops.reshape(patches, (images, height * width, depth // x.shape[-3], x.shape[-3]))
    return keras.ops.reshape(keras.ops.transpose(by_tap, (0, 3, 2, 1)), (*x.shape[:-3], depth, height * width))


@binding("fold", api="keras.ops.nn.fold")
def fold(x: Any, *, output_size: Size, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    y = keras.ops.nn.fold(
        x if x.ndim == 3 else x[None, ...], output_size, kernel_size, dilation=dilation, padding=padding, stride=stride
    )
    return y if x.ndim == 3 else y[0]
