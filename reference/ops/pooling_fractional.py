"""Pooling that shrinks an image by a ratio that need not be whole (Graham, 2014)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.windows import Sizes, Windows, per_axis

from .pooling import window_max, window_mean
from .pooling_adaptive import windows_between

Numbers: TypeAlias = float | Sequence[float]  # one for all spatial axes, or one for each


def for_each_axis(name: str, value: Numbers, rank: int) -> tuple[float, ...]:
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    require(len(values) == rank, f"{name} must be one or {rank} numbers, not {value!r}")
    return values


def marks(rank: int, x: Array, kernel_size: Sizes, output_size: Sizes, random_samples: Numbers) -> list[Array]:
    """α(i + u) for each window i but the last, along each axis."""
    require(x.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {x.ndim}")
    kernel, counts = per_axis("kernel_size", kernel_size, rank), per_axis("output_size", output_size, rank)
    samples, found = for_each_axis("random_samples", random_samples, rank), []
    require(all(0 <= u < 1 for u in samples), f"random_samples must be from 0 up to 1, not {random_samples!r}")
    for length, k, count, u in zip(x.shape[-rank:], kernel, counts, samples, strict=True):
        require(count + k - 1 <= length, f"{count} windows of {k} do not fit an axis of {length}")
        found.append((np.arange(count - 1) + u) * ((length - k) / max(count - 1, 1)))
    return found


def fractional_windows(rank: int, x: Array, kernel_size: Sizes, output_size: Sizes, random_samples: Numbers) -> Windows:
    places = marks(rank, x, kernel_size, output_size, random_samples)
    axes = list(zip(places, x.shape[-rank:], per_axis("kernel_size", kernel_size, rank), strict=True))
    starts = [np.append(np.floor(own) - np.floor(own[:1]), length - k).astype(int) for own, length, k in axes]
    return windows_between(x, starts, [start + k for start, (_, _, k) in zip(starts, axes, strict=True)])


@op
def fractional_max_pool2d(x: Array, kernel_size: Sizes, output_size: Sizes, random_samples: Numbers) -> Result:
    """The largest element of each of output_size windows of x, ([N,] C, H, W). A tie goes to the first.

    Along an axis of length L, window i of n starts at ⌊α(i + u)⌋ - ⌊αu⌋ with α = (L - k) / (n - 1), and the last one
    at L - k. The axis's random sample u is from 0 up to 1, and is the same for all images and channels.
    """
    return window_max(x, fractional_windows(2, x, kernel_size, output_size, random_samples))


@op
def fractional_max_pool3d(x: Array, kernel_size: Sizes, output_size: Sizes, random_samples: Numbers) -> Result:
    """The largest element of each of output_size windows of x, ([N,] C, D, H, W). See `fractional_max_pool2d`."""
    return window_max(x, fractional_windows(3, x, kernel_size, output_size, random_samples))


def cell_counts(shape: Sequence[int], pooling_ratio: Numbers) -> list[int]:
    ratios = for_each_axis("pooling_ratio", pooling_ratio, 2)
    fits = all(1 <= ratio <= length for ratio, length in zip(ratios, shape[-2:], strict=True))
    require(fits, f"pooling_ratio must be from 1 to the length of its axis, not {pooling_ratio!r}")
    return [math.floor(length / ratio) for ratio, length in zip(ratios, shape[-2:], strict=True)]


@op
def fractional_avg_pool2d(
    x: Array,
    pooling_ratio: Numbers,
    overlapping: bool = False,
    pseudo_random: bool = False,
    seed: int = 0,
    *,
    noise: Array | None = None,
) -> Result:
    """The mean of each cell of a random grid over x, (N, C, H, W), and the grid's row and column edges.

    An axis has ⌊L / ratio⌋ cells, whose lengths differ by at most 1. The longer ones are shuffled among the others or,
    if `pseudo_random`, spread evenly. With `overlapping`, a cell also takes the first element of the next.
    The noise is the row edges followed by the column edges.
    """
    require(x.ndim == 4, f"x must be (N, C, H, W), not {x.shape}")
    counts, random = cell_counts(x.shape, pooling_ratio), np.random.default_rng(seed)

    def drawn(length: int, count: int) -> Array:
        edges = (np.arange(count + 1) * length + random.integers(count)) // count
        return edges if pseudo_random else np.cumsum([0, *random.permutation(np.diff(edges))])

    edges = list(map(drawn, x.shape[2:], counts)) if noise is None else np.split(noise, [counts[0] + 1])
    ends = [np.minimum(own[1:] + overlapping, own[-1]) for own in edges]
    y, pullback = window_mean(x, windows_between(x, [own[:-1] for own in edges], ends), count_include_pad=False)
    return (y, *map(namespace(x).asarray, edges)), lambda cotangents: pullback(cotangents[0])
