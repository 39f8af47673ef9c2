"""Shape arithmetic that the kernels of all frameworks share."""

import math
from typing import NamedTuple

import numpy as np

GRID_LIMIT = 65535  # blocks along the second or third axis of a CUDA launch


def pair(value):
    return tuple(value) if isinstance(value, tuple | list) else (value, value)


def blocks(length, size):
    """Slices that cover an axis. Blocks grow on a long axis, to keep Python loops short."""
    size = max(size, math.ceil(length / 16))
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def rows_and_width(shape, normalized_shape=None):
    """The matrix that a norm sees."""
    split = len(shape) - (len(normalized_shape) if isinstance(normalized_shape, tuple | list) else 1)
    return math.prod(shape[:split]), math.prod(shape[split:])


def attention_scale(scale, depth):
    return 1 / math.sqrt(max(depth, 1)) if scale is None else scale


class Axis(NamedTuple):
    """How windows slide along one spatial axis. `after` includes the overhang of `ceil_mode`."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self):
        return self.dilation * (self.size - 1) + 1

    @property
    def outputs(self):
        return (self.before + self.length + self.after - self.span) // self.stride + 1

    def positions(self):
        """Padded positions, as (window, tap)."""
        return np.arange(self.outputs)[:, None] * self.stride + np.arange(self.size) * self.dilation


def conv_axes(x_shape, weight_shape, stride, padding, dilation):
    axes = []
    settings = zip(x_shape[2:], weight_shape[2:], pair(stride), pair(dilation), pair(padding), strict=True)
    for length, size, step, gap, pad in settings:
        total = gap * (size - 1) if pad == "same" else 0 if pad == "valid" else 2 * pad
        axes.append(Axis(length, size, step, gap, total // 2, total - total // 2))
    return axes


def pool_axes(x_shape, kernel_size, stride, padding, dilation, ceil_mode):
    axes = []
    stride = kernel_size if stride is None else stride
    settings = zip(x_shape[-2:], pair(kernel_size), pair(stride), pair(dilation), pair(padding), strict=True)
    for length, size, step, gap, pad in settings:
        axis = Axis(length, size, step, gap, pad, pad)
        overhang = (axis.span - length - 2 * pad) % step
        # An extra window must start before the trailing padding does.
        if ceil_mode and overhang and axis.outputs * step < pad + length:
            axis = axis._replace(after=pad + overhang)
        axes.append(axis)
    return axes


def pool_divisors(axes, count_include_pad, divisor_override):
    """What each window's sum is divided by. The overhang of `ceil_mode` never counts."""
    if divisor_override is not None:
        return np.full([axis.outputs for axis in axes], divisor_override)
    counts = []
    for axis in axes:
        margin = axis.before if count_include_pad else 0
        positions = axis.positions() - axis.before
        counts.append(((positions >= -margin) & (positions < axis.length + margin)).sum(1))
    return np.outer(*counts)
