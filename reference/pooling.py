"""Pooling."""

from __future__ import annotations

from .arrays import Array, namespace
from .definition import Result, op, require
from .windows import Sizes, Windows, per_axis, slide


def pool_windows(
    rank: int, x: Array, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Windows:
    """A pool's windows. The stride defaults to the kernel's size."""
    require(x.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {x.ndim}")
    kernel, pads = per_axis("kernel_size", kernel_size, rank), per_axis("padding", padding, rank, least=0)
    require(all(2 * p <= k for p, k in zip(pads, kernel, strict=True)), "padding must be at most half of kernel_size")
    strides = kernel if stride is None else per_axis("stride", stride, rank)
    windows = slide(x, kernel, strides, [(p, p) for p in pads], per_axis("dilation", dilation, rank), ceil_mode)
    require(windows.inside.any(axis=-1).all(), "a window holds nothing but padding")
    return windows


def _max_pool(x: Array, windows: Windows) -> Result:
    xp = namespace(x)
    patches = windows.gather(x, -xp.inf)
    y = patches.max(axis=-1, keepdims=True)

    def pullback(dy: Array) -> tuple[Array]:
        best = ((patches == y) | xp.isnan(patches)) & windows.inside
        first = best & (xp.cumsum(best, axis=-1) == 1)
        return (windows.scatter(xp.where(first, dy.reshape(y.shape), 0)),)

    return y.reshape(*y.shape[:-2], *windows.counts), pullback


def _avg_pool(x: Array, windows: Windows, count_include_pad: bool, divisor_override: int | None) -> Result:
    require(divisor_override != 0, "divisor_override must not be 0")
    xp = namespace(x)
    divisor = divisor_override or (windows.padded if count_include_pad else windows.inside).sum(axis=-1)
    y = windows.gather(x, 0).sum(axis=-1) / divisor

    def pullback(dy: Array) -> tuple[Array]:
        return (windows.scatter(xp.where(windows.inside, (dy.reshape(y.shape) / divisor)[..., None], 0)),)

    return y.reshape(*y.shape[:-1], *windows.counts), pullback


@op
def max_pool2d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Result:
    """The largest element of each window of x, ([N,] C, H, W). A tie goes to the first, and padding never wins."""
    return _max_pool(x, pool_windows(2, x, kernel_size, stride, padding, dilation, ceil_mode))


@op
def avg_pool2d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Result:
    """The mean of each window of x, ([N,] C, H, W). What overhangs the padding in ceil mode is never counted."""
    windows = pool_windows(2, x, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(x, windows, count_include_pad, divisor_override)
