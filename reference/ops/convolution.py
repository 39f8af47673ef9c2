"""Convolutions, as matrix products over gathered windows.

Zero padding is a factor like any other, so an infinite number that meets it gives NaN. The gaps that a stride or a
dilation leaves are no factors at all. Negative padding crops, and N stands for any number of batch axes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from layerdiff.reference.arrays import Array, namespace, transposed
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.windows import Sizes, Windows, padded_windows, per_axis, same_padding, slide, window_spans


@dataclass(frozen=True)
class _Product:
    """A convolution is, for each group, a matrix of filters times one with a column for each window of each image."""

    windows: Windows
    batch: tuple[int, ...]
    groups: int
    matrix: Array  # (groups, filters / groups, channels / groups * taps)

    def columns(self, x: Array) -> Array:
        """([N,] channels, *spatial) to (groups, channels / groups * taps, N * windows)."""
        images, places = math.prod(self.batch), len(self.windows.taps)
        patches = transposed(self.windows.gather(x, 0)).reshape(images, self.groups, self.matrix.shape[2], places)
        return patches.transpose(1, 2, 0, 3).reshape(*self.matrix.shape[::2], images * places)

    def from_columns(self, columns: Array) -> Array:
        """The pullback of `columns`: entries that stand for the same element add up."""
        places, taps = self.windows.taps.shape
        channels = self.groups * columns.shape[1] // taps
        patches = columns.reshape(channels, taps, math.prod(self.batch), places).transpose(2, 0, 3, 1)
        return self.windows.scatter(patches).reshape(*self.batch, channels, *self.windows.spatial)

    def rows(self, y: Array) -> Array:
        """([N,] filters, *windows) to (groups, filters / groups, N * windows)."""
        length = math.prod(self.batch) * len(self.windows.taps)
        return namespace(y).moveaxis(y, len(self.batch), 0).reshape(*self.matrix.shape[:2], length)

    def from_rows(self, rows: Array) -> Array:
        """The inverse of `rows`."""
        filters_first = rows.reshape(self.groups * rows.shape[1], *self.batch, *self.windows.counts)
        return namespace(rows).moveaxis(filters_first, 0, len(self.batch))


def _product(windows: Windows, x: Array, weight: Array, groups: int) -> _Product:
    matrix = weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))
    return _Product(windows, x.shape[: 1 - weight.ndim], groups, matrix)


def _channels_and_kernel(rank: int, x: Array, weight: Array) -> tuple[int, tuple[int, ...]]:
    require(x.ndim > rank, f"x must have at least {rank + 1} axes, not {x.ndim}")
    require(weight.ndim == rank + 2, f"weight must have {rank + 2} axes, not {weight.ndim}")
    return x.shape[-rank - 1], per_axis("the kernel", weight.shape[2:], rank)


def _biased(y: Array, bias: Array | None, rank: int) -> Array:
    require_shape("bias", bias, (y.shape[-rank - 1],))
    return y if bias is None else y + bias.reshape(len(bias), *[1] * rank)


def _bias_gradient(dy: Array, rank: int) -> Array:
    return dy.sum(axis=tuple(axis for axis in range(dy.ndim) if axis != dy.ndim - rank - 1))


def _convolve(
    rank: int,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Result:
    channels, kernel = _channels_and_kernel(rank, x, weight)
    divides = groups >= 1 and channels % groups == 0 and len(weight) % groups == 0
    require(divides, f"groups={groups} must divide the {channels} input and {len(weight)} output channels")
    require_shape("weight", weight, (len(weight), channels // groups, *kernel))
    product = _product(padded_windows(x, kernel, stride, padding, dilation), x, weight, groups)
    columns = product.columns(x)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        rows = product.rows(dy)
        dx = product.from_columns(transposed(product.matrix) @ rows)
        return dx, (rows @ transposed(columns)).reshape(weight.shape), _bias_gradient(dy, rank)

    return _biased(product.from_rows(product.matrix @ columns), bias, rank), pullback


def _output_windows(
    x: Array, kernel: tuple[int, ...], stride: Sizes, padding: Sizes | str, output_padding: Sizes, dilation: Sizes
) -> Windows:
    """The windows over a transposed convolution's output: one for each place of x."""
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    extras, spans = per_axis("output_padding", output_padding, rank, least=0), window_spans(kernel, dilations)
    small = all(extra < max(s, d) for extra, s, d in zip(extras, strides, dilations, strict=True))
    require(small, "output_padding must be less than the stride or the dilation")
    require(all(x.shape[-rank:]), "a spatial axis is empty")
    if padding == "same":
        require(not any(extras), "padding='same' takes no output_padding")
        lengths = [n * s for n, s in zip(x.shape[-rank:], strides, strict=True)]
        pads = same_padding(lengths, spans, strides)
    else:
        crops = per_axis("padding", padding, rank, least=None)  # type: ignore[arg-type]
        pads = [(crop, crop - extra) for crop, extra in zip(crops, extras, strict=True)]
        axes = zip(x.shape[-rank:], strides, spans, pads, strict=True)
        lengths = [(n - 1) * s + span - low - high for n, s, span, (low, high) in axes]
        require(min(lengths) >= 1, f"padding={padding!r} leaves nothing of the output")
    return slide(namespace(x).empty(lengths), kernel, strides, pads, dilations)


def _convolve_transposed(
    rank: int,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Sizes | str,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Result:
    """The convolution's forward pass and its pullback in x, with their roles exchanged."""
    channels, kernel = _channels_and_kernel(rank, x, weight)
    require(groups >= 1 and channels % groups == 0, f"groups={groups} must divide the {channels} input channels")
    require_shape("weight", weight, (channels, *weight.shape[1:]))
    product = _product(_output_windows(x, kernel, stride, padding, output_padding, dilation), x, weight, groups)
    rows = product.rows(x)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        columns = product.columns(dy)
        dx = product.from_rows(product.matrix @ columns)
        return dx, (rows @ transposed(columns)).reshape(weight.shape), _bias_gradient(dy, rank)

    return _biased(product.from_columns(transposed(product.matrix) @ rows), bias, rank), pullback


@op
def conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Result:
    """Cross-correlation of x, ([N,] C, L), with weight, (out, C / groups, k). See `conv2d`."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups)


@op
def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Result:
    """Cross-correlation of x, ([N,] C, H, W), with weight, (out, C / groups, kH, kW).

    y[o, p] = bias[o] + Σ weight[o, c, k] · x[c, stride · p + dilation · k - padding], over the taps k and the channels
    c of o's group. "same" gives ⌈size / stride⌉ outputs, and pads more at the end.
    """
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups)


@op
def conv3d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Result:
    """Cross-correlation of x, ([N,] C, D, H, W), with weight, (out, C / groups, kD, kH, kW). See `conv2d`."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups)


@op
def conv_transpose1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Result:
    """The transpose of `conv1d`, for x, ([N,] C, L), and weight, (C, out / groups, k). See `conv_transpose2d`."""
    return _convolve_transposed(1, x, weight, bias, stride, padding, output_padding, groups, dilation)


@op
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Result:
    """The transpose of `conv2d`, for x, ([N,] C, H, W), and weight, (C, out / groups, kH, kW).

    Each x[c, p] · weight[c, o, k] is added to y[o, stride · p + dilation · k - padding]. So `padding` crops both ends,
    and `output_padding` lengthens the far one. "same" gives size · stride outputs, and crops more at the end.
    """
    return _convolve_transposed(2, x, weight, bias, stride, padding, output_padding, groups, dilation)


@op
def conv_transpose3d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Result:
    """The transpose of `conv3d`, for x, ([N,] C, D, H, W), and weight, (C, out / groups, kD, kH, kW)."""
    return _convolve_transposed(3, x, weight, bias, stride, padding, output_padding, groups, dilation)


@op
def depthwise_conv(
    x: Array, weight: Array, bias: Array | None = None, stride: Sizes = 1, padding: Sizes | str = 0, dilation: Sizes = 1
) -> Result:
    """A convolution with a group for each channel of x, ([N,] C, *spatial). The weight is (C · multiplier, 1, *kernel).

    Output channel c · multiplier + m reads input channel c alone.
    """
    rank = weight.ndim - 2
    require(rank >= 1, f"weight must have at least 3 axes, not {weight.ndim}")
    channels, _ = _channels_and_kernel(rank, x, weight)
    return _convolve(rank, x, weight, bias, stride, padding, dilation, groups=channels)


@op
def separable_conv(
    x: Array,
    depthwise_weight: Array,
    pointwise_weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
) -> Result:
    """`depthwise_conv`, and then a convolution that only mixes channels, with weight (out, C · multiplier, 1, ...)."""
    filtered, depthwise_pullback = depthwise_conv(x, depthwise_weight, None, stride, padding, dilation)
    rank = depthwise_weight.ndim - 2
    shape = (*pointwise_weight.shape[:1], len(depthwise_weight), *[1] * rank)
    require_shape("pointwise_weight", pointwise_weight, shape)
    y, pointwise_pullback = _convolve(rank, filtered, pointwise_weight, bias, stride=1, padding=0, dilation=1, groups=1)

    def pullback(dy: Array) -> tuple[Array, Array, Array, Array]:
        dfiltered, dpointwise, dbias = pointwise_pullback(dy)
        dx, ddepthwise, _ = depthwise_pullback(dfiltered)
        return dx, ddepthwise, dpointwise, dbias

    return y, pullback
