"""Pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

import numpy as np

from layerdiff.reference.pooling import pool_windows
from layerdiff.reference.windows import per_axis

from .catalogue import Options, Tensors, Ties, declare, each
from .draw import Draw, Shape
from .dtypes import Values
from .windows import afford_windows, images, spans_of, uneven


def pool(d: Draw, rank: int, dilated: bool) -> None:
    kernels = [2, 1, 3, *uneven(rank, 1, 2), *uneven(rank, 2, 3), 4, 5]
    if d.regime == "long" and d.choice("large window", (False, True, True)):
        kernels = [*kernels[:2], 16, 32, 64, *uneven(rank, 1, 600), 24, 48]
    kernel = per_axis("kernel_size", d.option("kernel_size", kernels, required=True), rank)
    stride = d.option("stride", (1, 2, 3, *uneven(rank, 1, 2)))
    halves = tuple(size // 2 for size in kernel)
    padding = d.option("padding", (min(1, *halves), halves, tuple((size - 1) // 2 for size in kernel)))
    spans = spans_of(kernel, d.option("dilation", (2, *uneven(rank, 1, 2))) if dilated else 1)
    d.option("ceil_mode", (True,))
    shape = images(d, rank, spans, padding)
    afford_windows(d, shape, kernel, spans, stride or kernel, padding)
    d.tensor("x", shape)


def window_stride(shapes: Mapping[str, Shape], options: Options) -> Options:
    return {"stride": options["stride"] or options["kernel_size"]}


def max_pool_ties(rank: int, tensors: Tensors, options: Options, dy: Values) -> Ties:
    """A window's cotangent may be split in any way among its maxima, so equal elements share one total."""
    x = tensors["x"]
    windows = pool_windows(rank, x, **options)
    patches = windows.gather(x, -np.inf)
    best = (patches == patches.max(axis=-1, keepdims=True)) & windows.inside
    dy = dy.reshape(*best.shape[:-1], 1)
    alone = best.sum(axis=-1, keepdims=True) == 1
    low, high = (
        windows.scatter(np.where(best, np.where(alone, dy, end(dy, 0)), 0)) for end in (np.minimum, np.maximum)
    )
    planes = np.arange(math.prod(x.shape[:-rank])).reshape(x.shape[:-rank] + (1,) * rank)
    return Ties(low, high, planes * x.size + np.unique(x, return_inverse=True)[1].reshape(x.shape))


@declare(ties=functools.partial(max_pool_ties, 2), conventions=lambda _: each("stride", 1), spelled_out=window_stride)
def max_pool2d(d: Draw) -> None:
    pool(d, 2, dilated=True)


@declare(conventions=lambda _: each("stride", 1), spelled_out=window_stride)
def avg_pool2d(d: Draw) -> None:
    pool(d, 2, dilated=False)
    d.option("count_include_pad", (False,))
    d.option("divisor_override", (3, 1, 7))
