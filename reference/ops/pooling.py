"""Pooling over sliding windows."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.branches import below, sign, winner
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.windows import Sizes, Windows, per_axis, slide


def pool_windows(
    rank: int, x: Array, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Windows:
    """A pool's windows. The stride defaults to the kernel's size, and negative padding crops."""
    require(x.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {x.ndim}")
    kernel, pads = per_axis("kernel_size", kernel_size, rank), per_axis("padding", padding, rank, least=None)
    require(min(pads) >= 0 or not ceil_mode, "ceil mode takes no negative padding")
    require(all(2 * p <= k for p, k in zip(pads, kernel, strict=True)), "padding must be at most half of kernel_size")
    strides = kernel if stride is None else per_axis("stride", stride, rank)
    windows = slide(x, kernel, strides, [(p, p) for p in pads], per_axis("dilation", dilation, rank), ceil_mode)
    require(windows.inside.any(axis=-1).all(), "a window holds nothing but padding")
    return windows


def spatial_rank(x: Array) -> int:
    """For the ops that take x of any rank, (N, C, *spatial)."""
    require(x.ndim >= 3, f"x must be (N, C, *spatial), not {x.shape}")
    return int(x.ndim - 2)


def maxima(patches: Array, windows: Windows) -> Array:
    """The taps that hold their window's maximum. NaN beats every number, and padding never wins."""
    return ((patches == patches.max(axis=-1, keepdims=True)) | namespace(patches).isnan(patches)) & windows.inside


def window_max(x: Array, windows: Windows) -> Result:
    xp = namespace(x)
    patches = windows.gather(x, -xp.inf)
    y = patches.max(axis=-1, keepdims=True)

    def pullback(dy: Array) -> tuple[Array]:
        best = maxima(patches, windows)
        first = best & (xp.cumsum(best, axis=-1) == 1)
        return (windows.scatter(xp.where(first, dy.reshape(y.shape), 0)),)

    return y.reshape(*y.shape[:-2], *windows.counts), pullback


def window_mean(x: Array, windows: Windows, count_include_pad: bool, divisor_override: int | None = None) -> Result:
    require(divisor_override != 0, "divisor_override must not be 0")
    xp = namespace(x)
    divisor = divisor_override or (windows.padded if count_include_pad else windows.inside).sum(axis=-1)
    y = windows.gather(x, 0).sum(axis=-1) / divisor

    def pullback(dy: Array) -> tuple[Array]:
        return (windows.scatter(xp.where(windows.inside, (dy.reshape(y.shape) / divisor)[..., None], 0)),)

    return y.reshape(*y.shape[:-1], *windows.counts), pullback


def _window_norm(x: Array, windows: Windows, p: float) -> Result:
    require(p > 0, f"norm_type must be positive, not {p}")
    xp = namespace(x)
    patches = windows.gather(x, 0)
    if p == xp.inf:
        y = xp.abs(patches).max(axis=-1, keepdims=True)
    else:
        y = xp.power(xp.power(patches, p).sum(axis=-1, keepdims=True), 1 / x.dtype.type(p))

    def pullback(dy: Array) -> tuple[Array]:
        if p == xp.inf:
            slope = winner(xp.abs(patches)) * sign(patches)
        elif p == 1:
            slope = 1 - below(xp.abs(y))  # 1, but torch defines it as 0 where the sum is 0
        else:
            slope = xp.where(y == 0, 0, xp.power(patches / y, p - 1))
        return (windows.scatter(xp.where(windows.inside, slope * dy.reshape(y.shape), 0)),)

    return y.reshape(*y.shape[:-2], *windows.counts), pullback


@op
def max_pool1d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Result:
    """The largest element of each window of x, ([N,] C, L). A tie goes to the first, and padding never wins."""
    return window_max(x, pool_windows(1, x, kernel_size, stride, padding, dilation, ceil_mode))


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
    return window_max(x, pool_windows(2, x, kernel_size, stride, padding, dilation, ceil_mode))


@op
def max_pool3d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Result:
    """The largest element of each window of x, ([N,] C, D, H, W). A tie goes to the first, and padding never wins."""
    return window_max(x, pool_windows(3, x, kernel_size, stride, padding, dilation, ceil_mode))


@op
def max_pool_with_indices(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Result:
    """The largest element of each window of x, (N, C, *spatial), and its index in the flattened spatial axes.

    A tie goes to the first.
    """
    xp = namespace(x)
    windows = pool_windows(spatial_rank(x), x, kernel_size, stride, padding, dilation, ceil_mode)
    y, pullback = window_max(x, windows)
    tap = maxima(windows.gather(x, -xp.inf), windows).argmax(axis=-1)
    indices = windows.taps[xp.arange(len(windows.taps)), tap]
    return (y, indices.reshape(y.shape)), lambda cotangents: pullback(cotangents[0])


@op
def min_pool(
    x: Array, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False
) -> Result:
    """The smallest element of each window of x, (N, C, *spatial). A tie goes to the first, and padding never wins."""
    y, pullback = window_max(-x, pool_windows(spatial_rank(x), x, kernel_size, stride, padding, 1, ceil_mode))
    return -y, pullback  # the two negations cancel


@op
def avg_pool1d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Result:
    """The mean of each window of x, ([N,] C, L). What overhangs the padding in ceil mode is never counted."""
    windows = pool_windows(1, x, kernel_size, stride, padding, 1, ceil_mode)
    return window_mean(x, windows, count_include_pad)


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
    return window_mean(x, windows, count_include_pad, divisor_override)


@op
def avg_pool3d(
    x: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Result:
    """The mean of each window of x, ([N,] C, D, H, W). What overhangs the padding in ceil mode is never counted."""
    windows = pool_windows(3, x, kernel_size, stride, padding, 1, ceil_mode)
    return window_mean(x, windows, count_include_pad, divisor_override)


@op
def lp_pool1d(
    x: Array, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Result:
    """(Σ xᵖ)^(1/p) over each window of x, ([N,] C, L), with p = norm_type. For p = ∞ it is max |x|.

    No absolute value is taken, so p = 1 gives the sum. For any other p, a window whose sum is 0 passes no gradient.
    """
    return _window_norm(x, pool_windows(1, x, kernel_size, stride, 0, 1, ceil_mode), norm_type)


@op
def lp_pool2d(
    x: Array, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Result:
    """(Σ xᵖ)^(1/p) over each window of x, ([N,] C, H, W). See `lp_pool1d`."""
    return _window_norm(x, pool_windows(2, x, kernel_size, stride, 0, 1, ceil_mode), norm_type)


@op
def lp_pool3d(
    x: Array, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Result:
    """(Σ xᵖ)^(1/p) over each window of x, ([N,] C, D, H, W). See `lp_pool1d`."""
    return _window_norm(x, pool_windows(3, x, kernel_size, stride, 0, 1, ceil_mode), norm_type)
