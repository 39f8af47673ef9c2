"""Ops that move elements between axes and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.windows import Sizes, per_axis


def _rearrange(x: Array, split: Sequence[int], order: Sequence[int], shape: Sequence[int]) -> Result:
    """Split the axes, reorder them and merge them. The pullback undoes each step."""
    moved = x.reshape(split).transpose(order)
    back = [order.index(axis) for axis in range(len(order))]
    return moved.reshape(shape), lambda dy: (dy.reshape(moved.shape).transpose(back).reshape(x.shape),)


@op
def pixel_shuffle(x: Array, upscale_factor: int, blocks_first: bool = False) -> Result:
    """(..., C·r², H, W) to (..., C, H·r, W·r): channels become blocks of r by r pixels.

    Pixel (i, j) of a block of channel c comes from channel c·r² + i·r + j, or if `blocks_first`, (i·r + j)·C + c.
    """
    require(x.ndim >= 3, f"x must have at least 3 axes, not {x.ndim}")
    (*batch, depth, height, width), (r,) = x.shape, per_axis("upscale_factor", upscale_factor, 1)
    require(depth % r**2 == 0, f"{depth} channels do not make blocks of {r} by {r}")
    channels = depth // r**2
    split, order = ((r, r, channels), (0, 3, 4, 1, 5, 2)) if blocks_first else ((channels, r, r), (0, 1, 4, 2, 5, 3))
    return _rearrange(x, (math.prod(batch), *split, height, width), order, (*batch, channels, height * r, width * r))


@op
def pixel_unshuffle(x: Array, downscale_factor: int, blocks_first: bool = False) -> Result:
    """(..., C, H·r, W·r) to (..., C·r², H, W): the inverse of `pixel_shuffle`."""
    require(x.ndim >= 3, f"x must have at least 3 axes, not {x.ndim}")
    (*batch, channels, height, width), (r,) = x.shape, per_axis("downscale_factor", downscale_factor, 1)
    require(height % r == width % r == 0, f"blocks of {r} by {r} do not tile {height} by {width}")
    split = (math.prod(batch), channels, height // r, r, width // r, r)
    order = (0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4)
    return _rearrange(x, split, order, (*batch, channels * r**2, height // r, width // r))


@op
def channel_shuffle(x: Array, groups: int) -> Result:
    """Interleave the groups of channels of x, (N, C, *spatial): channel k of group g goes to k · groups + g."""
    require(x.ndim >= 3, f"x must have at least 3 axes, not {x.ndim}")
    batch, channels, *spatial = x.shape
    require(groups >= 1 and channels % groups == 0, f"{channels} channels do not make {groups} groups")
    return _rearrange(x, (batch, groups, channels // groups, math.prod(spatial)), (0, 2, 1, 3), x.shape)


@op
def space_to_batch(x: Array, block_shape: Sizes, paddings: Sequence[tuple[int, int]] | None = None) -> Result:
    """Pad x, (N, C, *spatial), with zeros and cut it into blocks. Each place in a block gives one smaller image.

    `paddings` holds (before, after) for each spatial axis. The result's batch runs over the places, and within each
    over N.
    """
    require(x.ndim >= 3, f"x must have at least 3 axes, not {x.ndim}")
    (batch, channels, *spatial), rank = x.shape, x.ndim - 2
    blocks, pads = per_axis("block_shape", block_shape, rank), paddings or [(0, 0)] * rank
    require(len(pads) == rank and min(map(min, pads)) >= 0, f"paddings must be {rank} pairs of sizes, not {paddings}")
    lengths = [before + length + after for length, (before, after) in zip(spatial, pads, strict=True)]
    counts = [length // block for length, block in zip(lengths, blocks, strict=True)]
    require(not any(n % b for n, b in zip(lengths, blocks, strict=True)), f"blocks of {blocks} do not tile {lengths}")
    inside = (..., *(slice(before, before + length) for length, (before, _) in zip(spatial, pads, strict=True)))
    padded = namespace(x).zeros_like(x, shape=(batch, channels, *lengths))
    padded[inside] = x
    split = (batch, channels, *(size for pair in zip(counts, blocks, strict=True) for size in pair))
    order = (*range(3, len(split), 2), 0, 1, *range(2, len(split), 2))
    y, pullback = _rearrange(padded, split, order, (math.prod(blocks) * batch, channels, *counts))
    return y, lambda dy: (pullback(dy)[0][inside],)
