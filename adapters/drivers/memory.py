"""Where each layout puts a tensor's elements in memory. Drivers and bug-report scripts both build from this."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

Shape = tuple[int, ...]

TAIL = 16  # elements of junk after an offset tensor, for a vector load that runs over its end


@dataclass(frozen=True)
class Memory:
    """A view into a buffer of `size` elements. The rest of it is junk, which a kernel that ignores strides reads."""

    size: int
    shape: Shape  # as it is stored: a broadcast tensor has one row, which is then expanded
    strides: Shape
    offset: int = 0


def memory(shape: Shape, layout: str) -> Memory | None:
    """None if the tensor is stored like any other, as it is when the layout needs a higher rank."""
    rank, size = len(shape), math.prod(shape)
    axes = list(range(rank))
    if "@" in layout:
        return _permuted(shape, *layout.split("@"))
    if layout == "offset":
        return Memory(1 + size + TAIL, shape, _dense(shape, axes), 1)
    if layout == "broadcast" and rank >= 1 and size:
        return Memory(size, (1, *shape[1:]), _dense(shape, axes))
    if layout == "sliced" and rank >= 1:
        wide = (*shape[:-1], 2 * shape[-1] + 1)
        return Memory(math.prod(wide), shape, (*_dense(wide, axes)[:-1], 2), 1)
    if layout == "gapped" and rank >= 2:
        return Memory(3 * size, shape, _dense((*shape[:-1], 3 * shape[-1]), axes), shape[-1])
    if layout == "transposed":
        return _reordered(shape, axes[::-1])
    if layout == "channels_last" and rank >= 3:
        return _reordered(shape, [0, *axes[2:], 1])
    if layout == "channels_last_strict" and rank >= 3:
        return Memory(size, shape, _dense(shape, [0, *axes[2:], 1]))
    return None


def layout_of(shape: Shape, strides: Shape, offset: int) -> str:
    """The layout that is of the same kind as this memory: the same order of axes, with or without gaps."""
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if not all(shape) or any(strides[axis] == 0 for axis in long):
        return "broadcast" if all(shape) and long[0] == 0 == strides[0] else "contiguous"
    moved = iter(sorted(long, key=lambda axis: -strides[axis]))
    order = [next(moved) if axis in long else axis for axis in range(len(shape))]
    dense = _dense(shape, order)
    if long and min(strides[axis] for axis in long) > 1:
        plain = "sliced"
    elif any(strides[axis] != dense[axis] for axis in long):
        plain = "gapped"
    else:
        plain = "offset" if offset % 4 else "contiguous"
    return plain if order == sorted(order) else f"{plain}@{','.join(map(str, order))}"


def plain_strides(shape: Shape) -> Shape:
    """Those of a tensor that comes from NumPy, which gives an empty array strides of 0."""
    return _dense(shape, range(len(shape))) if all(shape) else (0,) * len(shape)


def junk(dtype: str) -> float:
    """For indices and masks it is a valid value, so that a kernel that reads it is wrong but does not crash."""
    return math.nan if "float" in dtype else 1


def _permuted(shape: Shape, layout: str, axes: str) -> Memory:
    order = [int(axis) for axis in axes.split(",")]
    turned = tuple(shape[axis] for axis in order)
    inner = memory(turned, layout) or Memory(math.prod(shape), turned, _dense(turned, range(len(shape))))
    return Memory(
        inner.size, shape, tuple(inner.strides[order.index(axis)] for axis in range(len(shape))), inner.offset
    )


def _reordered(shape: Shape, order: Sequence[int]) -> Memory | None:
    """As with torch's `contiguous`, the strides stay as they are unless some element has to move."""
    long = [axis for axis in order if shape[axis] > 1]
    return Memory(math.prod(shape), shape, _dense(shape, order)) if all(shape) and long != sorted(long) else None


def _dense(shape: Shape, order: Sequence[int]) -> Shape:
    """The strides with the axes in this order, the outermost first."""
    lengths = [max(shape[axis], 1) for axis in order]
    return tuple(math.prod(lengths[order.index(axis) + 1 :]) for axis in range(len(shape)))
