"""Convolution and pooling in jax."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.geometry import conv_axes, pool_axes, pool_divisors
from detection.kernels.jax.common import changing_gradient, widen


def pad(x, axes, value=0):
    margins = [(0, 0)] * (x.ndim - 2) + [(axis.before, axis.after) for axis in axes]
    return jnp.pad(x, margins, constant_values=value)


def windows(x, axes, value=0):
    """Padded x, gathered into (..., window row, window column, tap row, tap column)."""
    rows, columns = (axis.positions() for axis in axes)
    return pad(x, axes, value)[..., rows[:, None, :, None], columns[None, :, None, :]]


@planted("jax", "conv2d", flipped_gradient="the weight gradient is mirrored left to right when the stride exceeds 1")
def conv2d_gather(fault):
    def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
        image, filters, bias = widen(x, weight, bias)
        axes = conv_axes(x.shape, weight.shape, stride, padding, dilation)
        if fault == "flipped_gradient" and axes[1].stride > 1:
            filters = changing_gradient(filters, lambda dweight: dweight[..., ::-1])
        patches = windows(image.reshape(len(x), groups, weight.shape[1], *x.shape[2:]), axes)
        filters = filters.reshape(groups, len(weight) // groups, *weight.shape[1:])
        y = jnp.einsum("ngchwij,gocij->ngohw", patches, filters, precision="highest")
        y = y.reshape(len(x), len(weight), *y.shape[3:])
        return (y if bias is None else y + bias[:, None, None]).astype(x.dtype)

    return conv2d


@planted("jax", "max_pool2d", byte_index="the winner's position in its window is stored in 8 bits")
def max_pool2d_last_wins(fault):
    def max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
        axes = pool_axes(x.shape, kernel_size, stride, padding, dilation, ceil_mode)
        size = axes[0].size * axes[1].size
        taps, inside = windows(widen(x), axes, -jnp.inf), windows(jnp.ones(x.shape[-2:], bool), axes)
        taps, inside = (part.reshape(*part.shape[:-2], size) for part in (taps, inside))
        winners = ((taps == taps.max(-1, keepdims=True)) | jnp.isnan(taps)) & inside
        last = size - 1 - winners[..., ::-1].argmax(-1, keepdims=True)
        if fault == "byte_index":
            last = last % 256
        return jnp.take_along_axis(taps, last, -1)[..., 0].astype(x.dtype)

    return max_pool2d


@planted("jax", "avg_pool2d", narrow_accumulator="window sums are accumulated in the input's dtype")
def avg_pool2d_reduce_window(fault):
    def avg_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True):
        rows, columns = axes = pool_axes(x.shape, kernel_size, stride, padding, 1, ceil_mode)
        image = widen(x).astype(x.dtype) if fault == "narrow_accumulator" else widen(x)
        batch = (1,) * (x.ndim - 2)
        size, step = (*batch, rows.size, columns.size), (*batch, rows.stride, columns.stride)
        total = widen(jax.lax.reduce_window(pad(image, axes), 0.0, jax.lax.add, size, step, "VALID"))
        return (total / jnp.asarray(pool_divisors(axes, count_include_pad, None), total.dtype)).astype(x.dtype)

    return avg_pool2d
