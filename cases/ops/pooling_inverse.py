"""Unpooling."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from layerdiff.cases.declare.catalogue import Item, Options, Tensors, declare
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.pooling_inverse import places, unpooled_size
from layerdiff.reference.windows import per_axis

from .pooling import window_stride
from .windows import images, uneven


def unpool(d: Draw, rank: int) -> None:
    kernel = per_axis("kernel_size", d.option("kernel_size", (2, 3, *uneven(rank, 2, 3), 4, 1), required=True), rank)
    stride = d.option("stride", (2, 3, 1, *uneven(rank, 1, 2)))
    widths = (tuple((size - 1) // 2 for size in kernel), min(1, *(size // 2 for size in kernel)))
    padding = d.option("padding", (*widths, *widths, -1))
    shape = images(d, rank, [1] * rank, 0)
    least = unpooled_size(shape[-rank:], kernel, stride, padding)
    most = tuple(size + step - 1 for size, step in zip(least, per_axis("stride", stride or kernel, rank), strict=True))
    area = math.prod(per_axis("output_size", d.option("output_size", (most, least)) or least, rank))
    d.afford(math.prod(shape[:-rank]) * area)
    d.tensor("x", shape)
    d.tensor("indices", shape, "index", choices=area)


def collisions(rank: int, tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A place that is named twice may keep either element."""
    place, shape = places(rank, tensors["indices"], **options)
    return {0: np.bincount(place, minlength=math.prod(shape)).reshape(shape) > 1}


@declare(undefined=partial(collisions, 1), spelled_out=window_stride)
def max_unpool1d(d: Draw) -> None:
    unpool(d, 1)


@declare(undefined=partial(collisions, 2), spelled_out=window_stride)
def max_unpool2d(d: Draw) -> None:
    unpool(d, 2)


@declare(undefined=partial(collisions, 3), spelled_out=window_stride)
def max_unpool3d(d: Draw) -> None:
    unpool(d, 3)
