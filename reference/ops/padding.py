"""Padding. Each mode is a rule for which element stands at a position beyond the ends of an axis.

`pad` holds the widths before and after the last axis, then those of the axis in front of it, and so on. A negative
width crops.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence

import numpy as np

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Result, op, require


def _widths(x: Array, pad: Sequence[int]) -> list[tuple[int, int, int]]:
    """For each padded axis, in the order of the axes: its length, and the widths before and after it."""
    integers = isinstance(pad, Sequence) and all(isinstance(width, numbers.Integral) for width in pad)
    require(integers and pad and len(pad) % 2 == 0, f"pad must hold two integers for each padded axis, not {pad!r}")
    require(len(pad) <= 2 * x.ndim, f"pad is for {len(pad) // 2} axes, but x has {x.ndim}")
    widths = list(zip(x.shape[::-1], pad[::2], pad[1::2], strict=False))[::-1]
    require(all(_kept(*axis) >= 0 for axis in widths), f"pad={pad!r} crops more than {x.shape} holds")
    return widths


def _kept(length: int, before: int, after: int) -> int:
    """How many elements of an axis are not cropped."""
    return length + min(before, 0) + min(after, 0)


def _copy_outwards(x: Array, pad: Sequence[int], source: Callable[[Indices, int], Indices]) -> Result:
    """y[i] = x[source(i, length)] along each padded axis, where i runs from -before to length + after - 1."""
    xp, widths = namespace(x), _widths(x, pad)
    index = np.zeros((), int)  # into the padded axes, flattened
    for length, before, after in widths:
        require(_kept(length, before, after) >= 1, "a padded axis is empty")
        index = index[..., None] * length + source(np.arange(-before, length + after), length)
    flat = x.reshape(*x.shape[: -len(widths)], np.prod(x.shape[-len(widths) :]))
    sources = xp.asarray(index.ravel())

    def pullback(dy: Array) -> tuple[Array]:
        copies = xp.moveaxis(dy.reshape(*flat.shape[:-1], index.size), -1, 0)
        return (xp.moveaxis(scatter_add(copies, sources, flat.shape[-1]), 0, -1).reshape(x.shape),)

    return flat[..., sources].reshape(*flat.shape[:-1], *index.shape), pullback


def _frame(x: Array, widths: Sequence[tuple[int, int]], value: float) -> Array:
    """x with so many elements added at, or if negative taken from, each end of its last axes."""
    shape, kept, placed = [], [], []
    for length, (before, after) in zip(x.shape[-len(widths) :], widths, strict=True):
        shape.append(before + length + after)
        kept.append(slice(max(-before, 0), length - max(-after, 0)))
        placed.append(slice(max(before, 0), shape[-1] - max(after, 0)))
    y = namespace(x).full_like(x, value, shape=(*x.shape[: -len(widths)], *shape))
    y[(..., *placed)] = x[(..., *kept)]
    return y


@op
def pad_constant(x: Array, pad: Sequence[int], value: float | None = None) -> Result:
    """v v | a b c | v v, where v is `value`, or 0 if that is None."""
    widths = _widths(x, pad)
    y = _frame(x, [(before, after) for _, before, after in widths], value or 0)
    return y, lambda dy: (_frame(dy, [(-before, -after) for _, before, after in widths], 0),)


@op
def pad_reflect(x: Array, pad: Sequence[int]) -> Result:
    """c b | a b c | b a: mirrored about the end elements, as often as it takes."""

    def source(i: Indices, length: int) -> Indices:
        period = max(2 * length - 2, 1)
        return np.minimum(i % period, -i % period)

    return _copy_outwards(x, pad, source)


@op
def pad_symmetric(x: Array, pad: Sequence[int]) -> Result:
    """b a | a b c | c b: mirrored about the edges, as often as it takes."""
    return _copy_outwards(x, pad, lambda i, length: np.minimum(i % (2 * length), (-1 - i) % (2 * length)))


@op
def pad_replicate(x: Array, pad: Sequence[int]) -> Result:
    """a a | a b c | c c: the end elements, repeated."""
    return _copy_outwards(x, pad, lambda i, length: np.clip(i, 0, length - 1))


@op
def pad_circular(x: Array, pad: Sequence[int]) -> Result:
    """b c | a b c | a b: wrapped around, as often as it takes. Unlike the other modes, it crops first."""
    cropped, uncrop = pad_constant(x, [min(width, 0) for _, *ends in _widths(x, pad)[::-1] for width in ends])
    y, pullback = _copy_outwards(cropped, [max(width, 0) for width in pad], lambda i, length: i % length)
    return y, lambda dy: uncrop(*pullback(dy))
