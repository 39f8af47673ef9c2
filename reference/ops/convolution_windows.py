"""The convolution's kin: its windows as columns, and its max-plus form."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, namespace, transposed, unbroadcast
from layerdiff.reference.branches import winner
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.windows import Sizes, padded_windows, per_axis


@op
def unfold(x: Array, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Result:
    """Each window of x, ([N,] C, H, W), as a column of y, ([N,] C · kH · kW, windows). Padding gives zeros."""
    require(x.ndim in (3, 4), f"x must have 3 or 4 axes, not {x.ndim}")
    windows = padded_windows(x, per_axis("kernel_size", kernel_size, 2), stride, padding, dilation)
    places, taps = windows.taps.shape
    columns = transposed(windows.gather(x, 0))
    y = columns.reshape(*x.shape[:-3], x.shape[-3] * taps, places)
    return y, lambda dy: (windows.scatter(transposed(dy.reshape(columns.shape))),)


@op
def fold(
    x: Array, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Result:
    """The transpose of `unfold`: each column of x, ([N,] C · kH · kW, windows), is added to its window of y."""
    require(x.ndim in (2, 3), f"x must have 2 or 3 axes, not {x.ndim}")
    image = namespace(x).empty(per_axis("output_size", output_size, 2))
    windows = padded_windows(image, per_axis("kernel_size", kernel_size, 2), stride, padding, dilation)
    places, taps = windows.taps.shape
    require(x.shape[-2] % taps == 0, f"the {x.shape[-2]} rows of x must be a multiple of the kernel's {taps} taps")
    require(x.shape[-1] == places, f"x must have a column for each of the {places} windows, not {x.shape[-1]}")
    y = windows.scatter(transposed(x.reshape(*x.shape[:-2], x.shape[-2] // taps, taps, places)))
    return y, lambda dy: (transposed(windows.gather(dy, 0)).reshape(x.shape),)


@op
def dilation2d(x: Array, weight: Array, stride: Sizes = 1, padding: Sizes | str = 0, dilation: Sizes = 1) -> Result:
    """Grey-scale dilation of x, ([N,] C, H, W), by weight, (C, kH, kW).

    y[c, p] is the largest x[c, stride · p + dilation · k - padding] + weight[c, k]. A tie goes to the first tap k, and
    padding never wins.
    """
    require(x.ndim in (3, 4), f"x must have 3 or 4 axes, not {x.ndim}")
    require(weight.ndim == 3, f"weight must have 3 axes, not {weight.ndim}")
    require_shape("weight", weight, (x.shape[-3], *weight.shape[1:]))
    xp = namespace(x)
    windows = padded_windows(x, per_axis("the kernel", weight.shape[1:], 2), stride, padding, dilation)
    require(windows.inside.any(axis=-1).all(), "a window holds nothing but padding")
    heights = weight.reshape(len(weight), 1, math.prod(weight.shape[1:]))
    sums = xp.where(windows.inside, windows.gather(x, 0) + heights, -xp.inf)

    def pullback(dy: Array) -> tuple[Array, Array]:
        share = winner(xp.where(windows.inside & (sums == -xp.inf), xp.finfo(x.dtype).min, sums))  # above the padding
        dsums = xp.where(share > 0, share * dy.reshape(*sums.shape[:-1], 1), 0)
        return windows.scatter(dsums), unbroadcast(dsums, heights.shape).reshape(weight.shape)

    return sums.max(axis=-1).reshape(*x.shape[:-2], *windows.counts), pullback


@op
def erosion2d(x: Array, weight: Array, stride: Sizes = 1, padding: Sizes | str = 0, dilation: Sizes = 1) -> Result:
    """Grey-scale erosion: each window's least x - weight, with the weight mirrored. It is the dual of `dilation2d`."""
    require(weight.ndim == 3, f"weight must have 3 axes, not {weight.ndim}")
    dilated, dilation_pullback = dilation2d(-x, weight[:, ::-1, ::-1], stride, padding, dilation)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dx, dmirrored = dilation_pullback(dy)
        return dx, -dmirrored[:, ::-1, ::-1]

    return -dilated, pullback
