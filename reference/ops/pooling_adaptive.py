"""Pooling to a given size, whatever the size of the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.windows import Windows, per_axis

from .pooling import spatial_rank, window_max, window_mean

OutputSize: TypeAlias = int | Sequence[int | None]  # None keeps an axis as it is


def adaptive_windows(rank: int, x: Array, output_size: OutputSize) -> Windows:
    """Along an axis of length L, window i of n runs from ⌊iL/n⌋ up to ⌈(i + 1)L/n⌉. So neighbours may overlap."""
    require(x.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {x.ndim}")
    spatial = x.shape[-rank:]
    require(all(spatial), "a spatial axis is empty")
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [size if count is None else count for size, count in zip(spatial, output_size, strict=True)]
    counts = per_axis("output_size", output_size, rank)  # type: ignore[arg-type]
    marks = [(np.arange(count + 1) * length, count) for length, count in zip(spatial, counts, strict=True)]
    return windows_between(x, [own[:-1] // n for own, n in marks], [-(-own[1:] // n) for own, n in marks])


def windows_between(x: Array, starts: Sequence[Array], ends: Sequence[Array]) -> Windows:
    """The windows over the last axes of x that have these starts and ends along each."""
    rank, counts = len(starts), tuple(map(len, starts))
    spatial = x.shape[-rank:]
    start, end = (np.reshape(np.meshgrid(*edges, indexing="ij"), (rank, -1, 1)) for edges in (starts, ends))
    position = start + np.indices((end - start).max(axis=(1, 2))).reshape(rank, 1, -1)  # (axes, windows, taps)
    inside = (position < end).all(axis=0)
    taps = np.where(inside, np.ravel_multi_index(tuple(position), spatial, mode="clip"), np.prod(spatial))
    xp = namespace(x)
    return Windows(spatial, counts, xp.asarray(taps), xp.asarray(inside), xp.asarray(inside))


@op
def adaptive_avg_pool1d(x: Array, output_size: OutputSize) -> Result:
    """The mean of each of output_size windows that cover x, ([N,] C, L)."""
    return window_mean(x, adaptive_windows(1, x, output_size), count_include_pad=False)


@op
def adaptive_avg_pool2d(x: Array, output_size: OutputSize) -> Result:
    """The mean of each of output_size windows that cover x, ([N,] C, H, W)."""
    return window_mean(x, adaptive_windows(2, x, output_size), count_include_pad=False)


@op
def adaptive_avg_pool3d(x: Array, output_size: OutputSize) -> Result:
    """The mean of each of output_size windows that cover x, ([N,] C, D, H, W)."""
    return window_mean(x, adaptive_windows(3, x, output_size), count_include_pad=False)


@op
def adaptive_max_pool1d(x: Array, output_size: OutputSize) -> Result:
    """The largest element of each of output_size windows that cover x, ([N,] C, L). A tie goes to the first."""
    return window_max(x, adaptive_windows(1, x, output_size))


@op
def adaptive_max_pool2d(x: Array, output_size: OutputSize) -> Result:
    """The largest element of each of output_size windows that cover x, ([N,] C, H, W). A tie goes to the first."""
    return window_max(x, adaptive_windows(2, x, output_size))


@op
def adaptive_max_pool3d(x: Array, output_size: OutputSize) -> Result:
    """The largest element of each of output_size windows that cover x, ([N,] C, D, H, W). A tie goes to the first."""
    return window_max(x, adaptive_windows(3, x, output_size))


@op
def global_avg_pool(x: Array, mask: Array | None = None, keepdim: bool = False) -> Result:
    """The mean of each channel of x, (N, C, *spatial), over the positions where mask, (N, *spatial), is True.

    A mask of floats weighs them: Σmx / Σm.
    """
    xp = namespace(x)
    axes = tuple(range(-spatial_rank(x), 0))
    require(all(x.shape[2:]), "a spatial axis is empty")
    require_shape("mask", mask, (len(x), *x.shape[2:]))
    m = xp.ones((1, 1, *x.shape[2:]), bool) if mask is None else mask[:, None]
    count = m.sum(axis=axes, keepdims=True)
    y = xp.where(m != 0, x if m.dtype == bool else m * x, 0).sum(axis=axes, keepdims=True) / count

    def pullback(dy: Array) -> tuple[Array, Array | None]:
        share = dy.reshape(y.shape) / count
        return xp.where(m != 0, share * m, 0), None if m.dtype == bool else (share * (x - y)).sum(axis=1)

    return (y if keepdim else y.reshape(x.shape[:2])).copy(), pullback


@op
def global_max_pool(x: Array, keepdim: bool = False) -> Result:
    """The largest element of each channel of x, (N, C, *spatial). A tie goes to the first."""
    y, pullback = window_max(x, adaptive_windows(spatial_rank(x), x, 1))
    return y if keepdim else y.reshape(x.shape[:2]), pullback
