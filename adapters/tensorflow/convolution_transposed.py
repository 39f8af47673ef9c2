"""Transposed convolutions in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import Size, conv_padding_name, crops_input, output_crops, output_lengths, sizes, window_spans
from .layout import channels_first, channels_last


def conv_transpose(
    function: Any,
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
    require(not crops_input(padding), "padding cannot be negative")
    require(bias is None, "there is no bias")
    rank, spans = weight.ndim - 2, window_spans(weight.shape[2:], dilation)
    require(groups == 1, "there are no groups")
    within = all(extra < s for extra, s in zip(sizes(output_padding, rank), sizes(stride, rank), strict=True))
    require(within, "the output's shape must be one that convolves to the input's")
    crops = output_crops(spans, stride, padding, output_padding)
    lengths = output_lengths(x.shape[-rank:], spans, stride, crops)
    name = conv_padding_name(lengths, spans, stride, padding)
    require(name is not None or rank == 2, "padding is either SAME or VALID")
    images = channels_last(x, rank)
    y = function(
        images,
        tf.transpose(weight, (*range(2, rank + 2), 1, 0)),
        output_shape=(images.shape[0], *lengths, weight.shape[1]),
        strides=sizes(stride, rank),
        padding=name or [[0, 0], *[[before, before] for before, _ in crops], [0, 0]],
        dilations=sizes(dilation, rank),
    )
    return channels_first(y, x.ndim)


@binding(
    "conv_transpose1d",
    api="tf.nn.conv1d_transpose",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, out, in); output_shape stands for output_padding",
)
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
    return conv_transpose(tf.nn.conv1d_transpose, x, weight, bias, stride, padding, output_padding, groups, dilation)


@binding(
    "conv_transpose2d",
    api="tf.nn.conv2d_transpose",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, out, in); output_shape stands for output_padding",
)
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
    return conv_transpose(tf.nn.conv2d_transpose, x, weight, bias, stride, padding, output_padding, groups, dilation)


@binding(
    "conv_transpose3d",
    api="tf.nn.conv3d_transpose",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, out, in); output_shape stands for output_padding",
)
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
    return conv_transpose(tf.nn.conv3d_transpose, x, weight, bias, stride, padding, output_padding, groups, dilation)
