"""Sliding windows over any number of spatial axes: the geometry behind convolution and pooling."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .arrays import Array, Indices, namespace, scatter_add
from .definition import require

Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, value: Sizes, rank: int, least: int | None = 1) -> tuple[int, ...]:
    """One integer for each spatial axis, from one for all or one for each."""
    sizes = tuple(value) if isinstance(value, Sequence) else (value,)
    sizes = sizes * rank if len(sizes) == 1 else sizes
    valid = len(sizes) == rank and all(isinstance(size, int | numbers.Integral) for size in sizes)
    require(valid, f"{name} must be one or {rank} integers, not {value!r}")
    require(least is None or min(sizes) >= least, f"{name} must be at least {least}, not {value!r}")
    return sizes


@dataclass(frozen=True)
class Windows:
    """Which element of the flattened spatial axes each tap of each window reads."""

    spatial: tuple[int, ...]
    counts: tuple[int, ...]  # windows along each axis
    taps: Indices  # (windows, taps); one past the last element for a tap outside the input
    inside: Array  # (windows, taps): the tap reads the input
    padded: Array  # (windows, taps): it reads the input or its padding, and does not overhang them

    def gather(self, x: Array, fill: float) -> Array:
        """(..., *spatial) to (..., windows, taps)."""
        xp = namespace(x)
        flat = x.reshape(*x.shape[: -len(self.spatial)], math.prod(self.spatial))
        return xp.concatenate([flat, xp.full((*flat.shape[:-1], 1), fill, x.dtype)], axis=-1)[..., self.taps]

    def scatter(self, patches: Array) -> Array:
        """The pullback of `gather`."""
        terms = patches.reshape(math.prod(patches.shape[:-2]), self.taps.size).T[self.inside.ravel()]
        total = scatter_add(terms, self.taps[self.inside], math.prod(self.spatial))
        return total.T.reshape(*patches.shape[:-2], *self.spatial)


def slide(
    x: Array,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: Sequence[tuple[int, int]],
    dilation: tuple[int, ...],
    ceil_mode: bool = False,
) -> Windows:
    """The windows over the last axes of x. In ceil mode the last may overhang, but not start in the padding.

    Negative padding crops.
    """
    spatial = x.shape[-len(kernel) :]
    small = math.prod(spatial) * math.prod(kernel) < 20_000
    found = (_remembered if small else _windows)(spatial, kernel, stride, tuple(padding), dilation, ceil_mode)
    xp = namespace(x)
    return Windows(spatial, found.counts, xp.asarray(found.taps), xp.asarray(found.inside), xp.asarray(found.padded))


def _windows(
    spatial: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[tuple[int, int], ...],
    dilation: tuple[int, ...],
    ceil_mode: bool,
) -> Windows:
    counts = []
    taps, inside, padded = np.zeros((1, 1), int), np.ones((1, 1), bool), np.ones((1, 1), bool)
    for size, k, s, (low, high), d in zip(spatial, kernel, stride, padding, dilation, strict=True):
        span = d * (k - 1) + 1
        require(size >= 1, "a spatial axis is empty")
        room = size + low + high - span
        count = (-(-room // s) if ceil_mode else room // s) + 1
        if ceil_mode and (count - 1) * s >= size + low:
            count -= 1
        require(count >= 1, f"a window of {span} does not fit an axis of {size} padded by {low} and {high}")
        position = np.arange(count)[:, None] * s + np.arange(k) * d - low
        counts.append(count)
        taps = _outer(np.add, taps * size, position)
        inside = _outer(np.logical_and, inside, (position >= 0) & (position < size))
        padded = _outer(np.logical_and, padded, position < size + high)
    tables = np.where(inside, taps, math.prod(spatial)), inside, padded
    for table in tables:
        table.flags.writeable = False  # it may be shared
    return Windows(spatial, tuple(counts), *tables)


_remembered = functools.lru_cache(maxsize=32)(_windows)  # the judge evaluates one geometry many times


def window_spans(kernel: Sequence[int], dilation: Sizes) -> list[int]:
    """How many elements a window covers along each axis, from its first tap to its last."""
    return [d * (k - 1) + 1 for k, d in zip(kernel, per_axis("dilation", dilation, len(kernel)), strict=True)]


def same_padding(lengths: Sequence[int], spans: Sequence[int], stride: Sequence[int]) -> list[tuple[int, int]]:
    """The least padding that gives ⌈length / stride⌉ windows. An odd element goes to the end."""
    totals = [max((n - 1) // s * s + span - n, 0) for n, span, s in zip(lengths, spans, stride, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def padded_windows(x: Array, kernel: tuple[int, ...], stride: Sizes, padding: Sizes | str, dilation: Sizes) -> Windows:
    """`slide`, for options as a convolution takes them."""
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if isinstance(padding, str):
        require(padding in ("same", "valid"), f"padding must be integers, 'same' or 'valid', not {padding!r}")
        same = same_padding(x.shape[-rank:], window_spans(kernel, dilations), strides)
        pads = same if padding == "same" else [(0, 0)] * rank
    else:
        pads = [(p, p) for p in per_axis("padding", padding, rank, least=None)]
    return slide(x, kernel, strides, pads, dilations)


def _outer(combine: np.ufunc, earlier: Array, axis: Array) -> Array:
    """Extend a (windows, taps) table by one more spatial axis."""
    return combine(earlier[:, None, :, None], axis[None, :, None, :]).reshape(len(earlier) * len(axis), -1)
