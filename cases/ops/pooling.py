"""Pooling over sliding windows."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Domains, Item, Options, Shapes, Tensors, Ties, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import SINGLE, Values
from layerdiff.reference.ops.pooling import maxima, pool_windows, spatial_rank
from layerdiff.reference.windows import Windows, per_axis

from .windows import afford_windows, beyond_torch, crops, images, negative_padding, spans_of, uneven


def pool(d: Draw, rank: int, *, dilated: bool = False, padded: bool = True, croppable: bool = True) -> Shape:
    """Draw the windows, and the shape of an input that they fit."""
    kernels = [2, 1, 3, *uneven(rank, 1, 2), *uneven(rank, 2, 3), 4, 5]
    if d.takes_length("large window"):
        kernels = [*kernels[:1], *(round(taps ** (1 / rank)) for taps in (330, 600, 1100, 2500, 4100))]
        kernels += uneven(rank, 1, 600)[: (rank if rank > 1 else 0)] if rank < 3 else [(1, 1, 600)]
    cropped = padded and croppable and crops(d, odds=5)
    if cropped:  # with a window of one element the pool is only a crop, which a compiler may rewrite as such
        kernels = [1] * len(kernels) + kernels
    kernel = per_axis("kernel_size", d.option("kernel_size", kernels, required=True), rank)
    stride = d.option("stride", (1, 2, 3, *uneven(rank, 1, 2)))
    halves = tuple(size // 2 for size in kernel)
    widths = (min(1, *halves), halves, tuple((size - 1) // 2 for size in kernel))
    padding = negative_padding(d, rank) if cropped else d.option("padding", widths) if padded else 0
    spans = spans_of(kernel, d.option("dilation", (2, *uneven(rank, 1, 2))) if dilated else 1)
    ceil_mode = d.option("ceil_mode", () if cropped else (True,))
    overhang = [step - 1 for step in per_axis("stride", stride or kernel, rank)] if ceil_mode else []
    shape = images(d, rank, spans, padding, overhang=overhang)
    afford_windows(d, shape, kernel, spans, stride or kernel, padding)
    return shape


def pool_of_any_rank(d: Draw, ranks: tuple[int, ...] = (1, 2, 2, 3), **kinds: bool) -> Shape:
    """The same for an op that tells the rank from x, which therefore has a batch axis."""
    pinned = [len(value) for value in d.pins.options.values() if isinstance(value, tuple | list)]
    rank = d.choice("spatial axes", [len(d.pins.shapes["x"]) - 2] if "x" in d.pins.shapes else pinned or ranks)
    d.require(rank >= 1, "x must have at least 3 axes")
    return (1, *pool(d, rank, **kinds))[-rank - 2 :]


def window_stride(shapes: Shapes, options: Options) -> Options:
    return {"stride": options["stride"] or options["kernel_size"]}


def unit_stride(options: Options) -> list[Convention]:
    return each("stride", 1)


def shares(best: Values, alone: Values, dy: Values) -> list[Values]:
    """The least and the most of dy that a candidate may get: all if it is best alone, and any part of it at a tie."""
    return [np.where(best, np.where(alone, dy, end(dy, 0)), 0) for end in (np.minimum, np.maximum)]


def flushed(x: Values) -> Values:
    """Hardware may compare the subnormals of float32 and bfloat16 as zeros."""
    return np.where(np.abs(x) < SINGLE.tiny, 0, x)


def window_ties(x: Values, windows: Windows, dy: Values) -> Ties:
    """A window's cotangent may be split in any way among its maxima, so equal elements share one total."""
    rank = len(windows.spatial)
    best = maxima(windows.gather(x, -np.inf), windows)
    low, high = map(
        windows.scatter, shares(best, best.sum(axis=-1, keepdims=True) == 1, dy.reshape(*best.shape[:-1], 1))
    )
    planes = np.arange(math.prod(x.shape[:-rank])).reshape(x.shape[:-rank] + (1,) * rank)
    return Ties(low, high, planes * x.size + np.unique(x, return_inverse=True)[1].reshape(x.shape))


def max_pool_ties(rank: int | None, tensors: Tensors, options: Options, dy: Values) -> Ties:
    x = tensors["x"]
    return window_ties(x, pool_windows(rank or spatial_rank(x), x, **options), dy)


def min_pool_ties(tensors: Tensors, options: Options, dy: Values) -> Ties:
    return max_pool_ties(None, {"x": -tensors["x"]}, {**options, "dilation": 1}, dy)


def tied_windows(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A window with several maxima has no one index."""
    x = flushed(tensors["x"])
    windows = pool_windows(spatial_rank(x), x, **options)
    tied = maxima(windows.gather(x, -np.inf), windows).sum(axis=-1) > 1
    return {1: tied.reshape(*x.shape[:2], *windows.counts)}


def real_roots(shapes: Shapes, options: Options) -> Domains:
    p = options["norm_type"]
    return {} if p in (1, math.inf) or p % 2 == 0 else {"x": NON_NEGATIVE}


def avg_pool(d: Draw, rank: int) -> None:
    d.tensor("x", pool(d, rank))
    d.option("count_include_pad", (False,))
    if rank > 1:
        d.option("divisor_override", (3, 1, 7))


def lp_pool(d: Draw, rank: int) -> None:
    d.option("norm_type", (2.0, 1.0, 2.0, 3.0, 4.0, 1.5, math.inf), required=True)
    d.tensor("x", pool(d, rank, padded=False))


sliding = partial(declare, conventions=unit_stride, spelled_out=window_stride)


@sliding(ties=partial(max_pool_ties, 1))
def max_pool1d(d: Draw) -> None:
    d.tensor("x", pool(d, 1, dilated=True))


@sliding(ties=partial(max_pool_ties, 2))
def max_pool2d(d: Draw) -> None:
    d.tensor("x", pool(d, 2, dilated=True))


@sliding(ties=partial(max_pool_ties, 3))
def max_pool3d(d: Draw) -> None:
    d.tensor("x", pool(d, 3, dilated=True))


@sliding(outputs=("y", "indices"), positions=("indices",), ties=partial(max_pool_ties, None), undefined=tied_windows)
def max_pool_with_indices(d: Draw) -> None:
    d.tensor("x", pool_of_any_rank(d, dilated=True, croppable=False))


@sliding(ties=min_pool_ties)
def min_pool(d: Draw) -> None:
    high = d.regime == "high_rank" and beyond_torch(d)
    d.tensor("x", pool_of_any_rank(d, (4, 5, 6)) if high else pool_of_any_rank(d))


@sliding()
def avg_pool1d(d: Draw) -> None:
    avg_pool(d, 1)


@sliding()
def avg_pool2d(d: Draw) -> None:
    avg_pool(d, 2)


@sliding()
def avg_pool3d(d: Draw) -> None:
    avg_pool(d, 3)


@sliding(domains=real_roots)
def lp_pool1d(d: Draw) -> None:
    lp_pool(d, 1)


@sliding(domains=real_roots)
def lp_pool2d(d: Draw) -> None:
    lp_pool(d, 2)


@sliding(domains=real_roots)
def lp_pool3d(d: Draw) -> None:
    lp_pool(d, 3)
