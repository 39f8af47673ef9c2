"""Distances and similarities."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw, Shape

from .masks import keep_mask
from .normalization_moments import squashed
from .normalization_vectors import ORDERS, other_floors, vector_axis
from .softmax import ranks_with_dim

MOST_ROWS = 300  # where every pair of rows is compared


def two_vectors(d: Draw, shape: Shape, axis: int) -> None:
    """x2 is sometimes a single vector, which broadcasts."""
    single = squashed(shape, [other for other in range(len(shape)) if other != axis % len(shape)])
    d.tensor("x", shape, axis=axis)
    d.tensor("x2", d.pins.shapes.get("x2", d.choice("x2's shape", (shape, shape, shape, single))), "target", axis=axis)


def angle(d: Draw) -> None:
    shape = d.shape("x", ranks_with_dim(d) if "dim" in d.pins.options else (2, 1, 2, 3, 4), any_rank=True)
    two_vectors(d, shape, vector_axis(d, shape))
    keep_mask(d, "where", shape)


@declare(constant=("where",), conventions=other_floors)
def cosine_similarity(d: Draw) -> None:
    angle(d)
    d.option("eps", (1e-7, 0.0, 1e-7, 0.1, 1e-7))
    d.option("joint_eps", (False, True))


@declare(constant=("where",), conventions=other_floors)
def cosine_distance(d: Draw) -> None:
    angle(d)
    d.option("eps", (0.0, 1e-3, 0.1))


@declare(conventions=other_floors)
def pairwise_distance(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 2, 3))
    d.require(shape, "x must have an axis")
    two_vectors(d, shape, -1)
    d.option("p", ORDERS)
    d.option("eps", (0.0, 0.1))
    d.option("keepdim", (True,))


@declare()
def pdist(d: Draw) -> None:
    shape = d.shape("x", (2,), longest=(MOST_ROWS, 70_000))
    d.require(len(shape) == 2, "x must be a matrix")
    d.afford(shape[0] * (shape[0] - 1) // 2 * shape[1])
    d.option("p", ORDERS)
    d.tensor("x", shape)


@declare()
def psnr(d: Draw) -> None:
    shape = d.shape("x", (3, 4, 1, 2, 4))
    d.option("max_val", (255.0, 2.0, 0.3))
    d.option("dim", ((-3, -2, -1),) if len(shape) >= 3 else ())
    d.tensor("x", shape)
    d.tensor("target", shape, "target")
