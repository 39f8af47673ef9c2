"""Convolutions, as matrix products over gathered windows."""

from __future__ import annotations

from .arrays import Array, transposed
from .definition import Result, op, require, require_shape
from .windows import Sizes, per_axis, slide


def _padding(
    padding: Sizes | str, kernel: tuple[int, ...], stride: tuple[int, ...], dilation: tuple[int, ...]
) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [(p, p) for p in per_axis("padding", padding, len(kernel), least=0)]
    require(padding in ("same", "valid"), f"padding must be integers, 'same' or 'valid', not {padding!r}")
    require(padding == "valid" or set(stride) == {1}, "padding='same' needs a stride of 1")
    totals = [d * (k - 1) if padding == "same" else 0 for k, d in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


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
    require(x.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {x.ndim}")
    require(weight.ndim == rank + 2, f"weight must have {rank + 2} axes, not {weight.ndim}")
    batch, channels, filters = x.shape[: -rank - 1], x.shape[-rank - 1], weight.shape[0]
    divides = groups >= 1 and channels % groups == 0 and filters % groups == 0
    require(divides, f"groups={groups} must divide the {channels} input and {filters} output channels")
    kernel = per_axis("the kernel", weight.shape[2:], rank)
    require_shape("weight", weight, (filters, channels // groups, *kernel))
    require_shape("bias", bias, (filters,))
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    windows = slide(x, kernel, stride, _padding(padding, kernel, stride, dilation), dilation)

    # For each group, one matrix of filters times one with a column for each window of each image.
    images = batch[0] if batch else 1
    places, taps = windows.taps.shape
    patches = windows.gather(x, 0).reshape(images, groups, channels // groups, places, taps).transpose(1, 2, 4, 0, 3)
    columns = patches.reshape(groups, channels // groups * taps, images * places)
    matrix = weight.reshape(groups, filters // groups, channels // groups * taps)
    y = (matrix @ columns).reshape(filters, images, places)
    if bias is not None:
        y = y + bias[:, None, None]

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dy = dy.reshape(images, filters, places).swapaxes(0, 1).reshape(groups, filters // groups, images * places)
        dpatches = (transposed(matrix) @ dy).reshape(patches.shape).transpose(3, 0, 1, 4, 2)
        dweight = dy @ transposed(columns)
        return windows.scatter(dpatches).reshape(x.shape), dweight.reshape(weight.shape), dy.sum(-1).reshape(filters)

    return y.swapaxes(0, 1).reshape(*batch, filters, *windows.counts), pullback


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
    """Cross-correlation of x, ([N,] C, H, W), with weight, (out, C / groups, kH, kW). "same" pads more at the end."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups)
