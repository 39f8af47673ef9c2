"""Transposed convolutions in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, conv_padding_name, output_crops, output_lengths, sizes, window_spans
from .convolution import kernel_of, through_layer


def conv_transpose(
    kind: Any,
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
    rank, spans = weight.ndim - 2, window_spans(weight.shape[2:], dilation)
    require(groups == 1, "there are no groups")
    crops = output_crops(spans, stride, padding, output_padding)
    name = conv_padding_name(output_lengths(x.shape[-rank:], spans, stride, crops), spans, stride, padding)
    require(name is not None, 'padding is either "same" or "valid"')
    extras = sizes(output_padding, rank)
    if name == "SAME":  # it counts from an output that has lost all of the span but its odd element
        extras = tuple(span - span % 2 - sum(ends) for span, ends in zip(spans, crops, strict=True))
    within = all(0 <= extra < s for extra, s in zip(extras, sizes(stride, rank), strict=True))
    require(within or padding == "same", "output_padding must be less than the stride")
    return through_layer(
        kind,
        x,
        [kernel_of(weight)],
        bias,
        stride,
        dilation,
        filters=weight.shape[1],
        padding=str(name).lower(),
        output_padding=None if padding == "same" else extras,
        kernel_initializer="zeros",
    )


@binding(
    "conv_transpose1d",
    api="keras.layers.Conv1DTranspose",
    defaults={"output_padding": "max(stride - span, 0)"},
    note="channels last; the kernel is (*size, out, in)",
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
    return conv_transpose(
        keras.layers.Conv1DTranspose, x, weight, bias, stride, padding, output_padding, groups, dilation
    )


@binding(
    "conv_transpose2d",
    api="keras.layers.Conv2DTranspose",
    defaults={"output_padding": "max(stride - span, 0)"},
    note="channels last; the kernel is (*size, out, in)",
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
    return conv_transpose(
        keras.layers.Conv2DTranspose, x, weight, bias, stride, padding, output_padding, groups, dilation
    )


@binding(
    "conv_transpose3d",
    api="keras.layers.Conv3DTranspose",
    defaults={"output_padding": "max(stride - span, 0)"},
    note="channels last; the kernel is (*size, out, in)",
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
    return conv_transpose(
        keras.layers.Conv3DTranspose, x, weight, bias, stride, padding, output_padding, groups, dilation
    )
