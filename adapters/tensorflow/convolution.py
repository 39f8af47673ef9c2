"""Convolutions in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import Size, conv_padding_name, crops_input, pair, sizes, window_spans
from .layout import channels_first, channels_last


@binding("conv1d", api="tf.nn.conv1d", note="channels last; the kernel is (*size, in, out)")
def conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(bias is None, "there is no bias")
    require(groups == 1, "there are no groups")
    name = conv_padding_name(x.shape[-1:], window_spans(weight.shape[2:], dilation), stride, padding)
    require(name is not None, "padding is either SAME or VALID")
    images, filters = channels_last(x, 1), tf.transpose(weight, (2, 1, 0))
    y = tf.nn.conv1d(images, filters, stride=stride, padding=name, dilations=dilation)
    return channels_first(y, x.ndim, batch_axes=y.ndim - 2)


@binding("conv2d", api="tf.nn.conv2d", note="channels last; the kernel is (*size, in / groups, out)")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(not crops_input(padding), "padding cannot be negative")
    require(bias is None, "there is no bias")
    images, filters = channels_last(x, 2), tf.transpose(weight, (2, 3, 1, 0))  # the filters' shape implies the groups
    pads = padding.upper() if isinstance(padding, str) else [[p, p] for p in (0, *pair(padding), 0)]
    y = tf.nn.conv2d(images, filters, strides=pair(stride), padding=pads, dilations=pair(dilation))
    return channels_first(y, x.ndim, batch_axes=y.ndim - 3)


@binding("conv3d", api="tf.nn.conv3d", note="channels last; the kernel is (*size, in, out)")
def conv3d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(bias is None, "there is no bias")
    require(groups == 1, "there are no groups")
    name = conv_padding_name(x.shape[-3:], window_spans(weight.shape[2:], dilation), stride, padding)
    require(name is not None, "padding is either SAME or VALID")
    images, filters = channels_last(x, 3), tf.transpose(weight, (2, 3, 4, 1, 0))
    y = tf.nn.conv3d(
        images, filters, strides=(1, *sizes(stride, 3), 1), padding=name, dilations=(1, *sizes(dilation, 3), 1)
    )
    return channels_first(y, x.ndim, batch_axes=y.ndim - 4)


@binding(
    "depthwise_conv",
    api="tf.nn.depthwise_conv2d",
    note="channels last; the kernel is (*size, in, multiplier)",
    partial=True,
)
def depthwise_conv(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(not crops_input(padding), "padding cannot be negative")
    require(bias is None, "there is no bias")
    require(weight.ndim == 4, "it is for two spatial axes")
    require(pair(stride) == (1, 1) or pair(dilation) == (1, 1), "a dilation takes no stride")
    pads = padding.upper() if isinstance(padding, str) else [[p, p] for p in (0, *pair(padding), 0)]
    filters = tf.reshape(tf.transpose(weight, (2, 3, 1, 0)), (*weight.shape[2:], x.shape[-3], -1))
    y = tf.nn.depthwise_conv2d(
        channels_last(x, 2), filters, strides=(1, *pair(stride), 1), padding=pads, dilations=pair(dilation)
    )
    return channels_first(y, x.ndim)


@binding(
    "separable_conv",
    api="tf.nn.separable_conv2d",
    note="channels last; the kernels are (*size, in, multiplier) and (1, 1, in * multiplier, out)",
    partial=True,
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
    require(not crops_input(padding), "padding cannot be negative")
    require(bias is None, "there is no bias")
    require(depthwise_weight.ndim == 4, "it is for two spatial axes")
    require(pair(stride) == (1, 1) or pair(dilation) == (1, 1), "a dilation takes no stride")
    pads = padding.upper() if isinstance(padding, str) else [[p, p] for p in (0, *pair(padding), 0)]
    filters = tf.reshape(tf.transpose(depthwise_weight, (2, 3, 1, 0)), (*depthwise_weight.shape[2:], x.shape[-3], -1))
    mixers = tf.transpose(pointwise_weight, (2, 3, 1, 0))
    y = tf.nn.separable_conv2d(
        channels_last(x, 2), filters, mixers, strides=(1, *pair(stride), 1), padding=pads, dilations=pair(dilation)
    )
    return channels_first(y, x.ndim)


@binding("dilation2d", api="tf.nn.dilation2d", note="channels last, in the filters too")
def dilation2d(x: Any, weight: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    name = conv_padding_name(x.shape[-2:], window_spans(weight.shape[1:], dilation), stride, padding)
    require(name is not None, "padding is either SAME or VALID")
    images, filters = channels_last(x, 2), tf.transpose(weight, (1, 2, 0))
    y = tf.nn.dilation2d(
        images,
        filters,
        strides=(1, *pair(stride), 1),
        padding=name,
        data_format="NHWC",
        dilations=(1, *pair(dilation), 1),
    )
    return channels_first(y, x.ndim)


@binding("erosion2d", api="tf.nn.erosion2d", note="channels last, in the filters too")
def erosion2d(x: Any, weight: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    name = conv_padding_name(x.shape[-2:], window_spans(weight.shape[1:], dilation), stride, padding)
    require(name is not None, "padding is either SAME or VALID")
    images, filters = channels_last(x, 2), tf.transpose(weight, (1, 2, 0))
    y = tf.nn.erosion2d(
        images,
        filters,
        strides=(1, *pair(stride), 1),
        padding=name,
        data_format="NHWC",
        dilations=(1, *pair(dilation), 1),
    )
    return channels_first(y, x.ndim)


@binding("unfold", api="tf.image.extract_patches", note="channels last, within a patch too", partial=True)
def unfold(x: Any, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    name = conv_padding_name(x.shape[-2:], window_spans(pair(kernel_size), dilation), stride, padding)
    require(name is not None, "padding is either SAME or VALID")
    patches = tf.image.extract_patches(
        channels_last(x, 2),
        sizes=(1, *pair(kernel_size), 1),
        strides=(1, *pair(stride), 1),
        rates=(1, *pair(dilation), 1),
        padding=name,
    )
    images, height, width, depth = patches.shape
    by_tap = tf.reshape(patches, (images, height * width, depth // x.shape[-3], x.shape[-3]))
    return tf.reshape(tf.transpose(by_tap, (0, 3, 2, 1)), (*x.shape[:-3], depth, height * width))
