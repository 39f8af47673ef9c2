"""Pooling that shrinks an image by a ratio that need not be whole."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from layerdiff.cases.declare.catalogue import Item, Options, Tensors, Ties, declare
from layerdiff.cases.declare.chance import Reading, Seen, seeded
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.reference.ops.pooling_fractional import cell_counts, for_each_axis, fractional_windows, marks
from layerdiff.reference.windows import per_axis

from .pooling import window_ties
from .windows import images, uneven


def _windows(d: Draw, rank: int) -> None:
    kernel = per_axis("kernel_size", d.option("kernel_size", (2, 1, 3, *uneven(rank, 1, 2)), required=True), rank)
    least = per_axis("output_size", d.options.get("output_size", 1), rank)
    shape = images(d, rank, [k + count for k, count in zip(kernel, least, strict=True)], 0)
    axes = list(zip(shape[-rank:], kernel, strict=True))
    shrunk = [tuple(max(min(int(length / ratio), length - k), 1) for length, k in axes) for ratio in (1.5, 1, 2.5)]
    counts = d.option("output_size", (*shrunk, tuple(max(length // k, 1) for length, k in axes), 1), required=True)
    # Each is exact in every dtype, in which torch takes them.
    d.option("random_samples", (0.40625, *uneven(rank, 0.09375, 0.96875, 0.59375), 0.0), required=True)
    d.afford(math.prod((*shape[:-rank], *kernel, *per_axis("output_size", counts, rank))))
    d.tensor("x", shape)


def _ties(rank: int, tensors: Tensors, options: Options, dy: Values) -> Ties:
    return window_ties(tensors["x"], fractional_windows(rank, tensors["x"], **options), dy)


def _between_two_starts(rank: int, tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """A window whose mark is within a rounding of a whole number may start on either side, as for another sample.

    That holds for marks in 16 bits too, while a rounding is less than an element. Beyond that, windows are skipped.
    """
    doubt = False
    for own in marks(rank, tensors["x"], **options):
        eps = precision.eps if 2 * precision.eps * own.max(initial=0) < 1 else precision.accumulator.eps
        doubt |= bool((np.abs(own - np.rint(own)) < 2 * eps * own).any())
    return dict.fromkeys((0, "x"), np.array(doubt))


@declare(ties=partial(_ties, 2), unresolved=partial(_between_two_starts, 2))
def fractional_max_pool2d(d: Draw) -> None:
    _windows(d, 2)


@declare(ties=partial(_ties, 3), unresolved=partial(_between_two_starts, 3))
def fractional_max_pool3d(d: Draw) -> None:
    _windows(d, 3)


def _edges_given(seen: Seen) -> Reading:
    """The edges that the layer says it drew, if they are ones that it can draw."""
    lengths, edges = seen.x.shape[2:], []
    counts = cell_counts(lengths, seen.options["pooling_ratio"])
    for length, count, said in zip(lengths, counts, (*seen.others, *[np.empty(0)] * 2), strict=False):
        even = np.arange(count + 1) * length // count
        fits = said.shape == even.shape and said[0] == 0
        edges.append(said if fits and np.array_equal(np.sort(np.diff(said)), np.sort(np.diff(even))) else even)
    return Reading(np.concatenate(edges).astype(int))


@declare(outputs=("y", "rows", "columns"), positions=("rows", "columns"), chance=_edges_given)
def fractional_avg_pool2d(d: Draw) -> None:
    ratio = d.option("pooling_ratio", (1.5, 1.25, (1.75, 1.0), (1.5, 2.0), 2.5), required=True)
    least = [math.ceil(own) for own in for_each_axis("pooling_ratio", ratio, 2)]
    d.tensor("x", d.shape("x", (4,), (1025, 513, 5000, 5000), (1, *least)))
    d.option("overlapping", (True,))
    d.option("pseudo_random", (True,))
    seeded(d)
