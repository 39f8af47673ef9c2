"""Moving elements between axes."""

from __future__ import annotations

from collections.abc import Sequence

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.reference.windows import per_axis

from .resampling import ANY_RANK, spatial_rank
from .windows import shape_of_rank, uneven

FACTORS = (2, 3, 2, 1, 4)


def multiples(d: Draw, shape: Shape, factors: Sequence[int]) -> Shape:
    """The shape of x, with its last axes made multiples of these factors."""
    if "x" in d.pins.shapes:
        return shape
    aligned = (*[1] * (len(shape) - len(factors)), *factors)
    return tuple(size * factor for size, factor in zip(shape, aligned, strict=True))


def image_shape(d: Draw) -> Shape:
    any_batch = d.narrowing.unbatched
    return d.shape("x", (4,) * 4 + ((3, 5) if any_batch else ()), longest=5000, least=(1, 1, 1), any_rank=any_batch)


@declare()
def pixel_shuffle(d: Draw) -> None:
    factor = d.option("upscale_factor", FACTORS, required=True)
    d.option("blocks_first", (True,))
    d.tensor("x", multiples(d, image_shape(d), (factor**2, 1, 1)))


@declare()
def pixel_unshuffle(d: Draw) -> None:
    factor = d.option("downscale_factor", FACTORS, required=True)
    d.option("blocks_first", (True,))
    d.tensor("x", multiples(d, image_shape(d), (1, factor, factor)))


@declare()
def channel_shuffle(d: Draw) -> None:
    rank = spatial_rank(d, ANY_RANK)
    factors = (d.option("groups", FACTORS, required=True), *[1] * rank)
    d.tensor("x", multiples(d, shape_of_rank(d, rank, 5000, [1] * (rank + 1)), factors))


@declare()
def space_to_batch(d: Draw) -> None:
    rank = spatial_rank(d, ANY_RANK)
    blocks = d.option("block_shape", (2, 3, *uneven(rank, 1, 2), *uneven(rank, 2, 3)), required=True)
    blocks = per_axis("block_shape", blocks, rank)
    ends = [(0, 1), (1, 0), (1, 1), (2, 3)]
    paddings = d.option("paddings", [tuple(ends[(i + axis) % 4] for axis in range(rank)) for i in range(4)])
    shape = multiples(d, shape_of_rank(d, rank, 5000, [1] * (rank + 1)), (1, *blocks))
    if paddings and "x" not in d.pins.shapes:
        spatial = zip(shape[2:], blocks, paddings, strict=True)
        shape = (*shape[:2], *(length - sum(pads) % block for length, block, pads in spatial))
    d.tensor("x", shape)
