"""Pooling to a given size."""

from __future__ import annotations

from functools import partial

from layerdiff.cases.declare.catalogue import Options, Tensors, Ties, declare
from layerdiff.cases.declare.domains import BINARY
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.pooling import spatial_rank
from layerdiff.reference.ops.pooling_adaptive import adaptive_windows

from .pooling import window_ties
from .windows import images, uneven


def adaptive(d: Draw, rank: int) -> None:
    """Outputs that divide the input and outputs that do not, some of them larger than it."""
    shape = images(d, rank, [1] * rank, 0)
    spatial = shape[-rank:]
    halves, nearly = tuple(-(-size // 2) for size in spatial), tuple(max(size - 1, 1) for size in spatial)
    kept = [(None, *[2] * (rank - 1))] if rank > 1 else []
    d.option(
        "output_size",
        [1, 2, 3, *uneven(rank, 1, 2), *uneven(rank, 2, 3), halves, nearly, *kept, 7 - rank],
        required=True,
    )
    d.tensor("x", shape)


def whole(d: Draw) -> Shape:
    d.option("keepdim", (True,))
    shape = d.shape("x", (3, 3, 3, 4, 4, 5), longest=(1025, 1025, 5000, 70000), least=(1,))
    d.tensor("x", shape)
    return shape


def adaptive_ties(rank: int, tensors: Tensors, options: Options, dy: Values) -> Ties:
    return window_ties(tensors["x"], adaptive_windows(rank, tensors["x"], options["output_size"]), dy)


def global_ties(tensors: Tensors, options: Options, dy: Values) -> Ties:
    return adaptive_ties(spatial_rank(tensors["x"]), tensors, {"output_size": 1}, dy)


@declare()
def adaptive_avg_pool1d(d: Draw) -> None:
    adaptive(d, 1)


@declare()
def adaptive_avg_pool2d(d: Draw) -> None:
    adaptive(d, 2)


@declare()
def adaptive_avg_pool3d(d: Draw) -> None:
    adaptive(d, 3)


@declare(ties=partial(adaptive_ties, 1))
def adaptive_max_pool1d(d: Draw) -> None:
    adaptive(d, 1)


@declare(ties=partial(adaptive_ties, 2))
def adaptive_max_pool2d(d: Draw) -> None:
    adaptive(d, 2)


@declare(ties=partial(adaptive_ties, 3))
def adaptive_max_pool3d(d: Draw) -> None:
    adaptive(d, 3)


@declare(constant=("mask",), domains={"mask": BINARY})
def global_avg_pool(d: Draw) -> None:
    shape = whole(d)
    if len(shape) == 3 or "mask" in (*d.narrowing.present, *d.pins.shapes):  # it is sequences that are padded
        d.optional("mask", (*shape[:1], *shape[2:]), d.choice("the mask is of", ("keep", "data")))


@declare(ties=global_ties)
def global_max_pool(d: Draw) -> None:
    whole(d)
