"""Unpooling: each maximum goes back to where a max pool found it."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, Indices, namespace
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.windows import Sizes, per_axis


def unpooled_size(counts: tuple[int, ...], kernel_size: Sizes, stride: Sizes | None, padding: Sizes) -> tuple[int, ...]:
    """The least size that a pool turns into this many windows."""
    rank = len(counts)
    kernel = per_axis("kernel_size", kernel_size, rank)
    strides = kernel if stride is None else per_axis("stride", stride, rank)
    axes = zip(counts, kernel, strides, per_axis("padding", padding, rank, least=None), strict=True)
    return tuple((count - 1) * s + k - 2 * p for count, k, s, p in axes)


def places(
    rank: int, indices: Indices, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, output_size: Sizes | None
) -> tuple[Indices, tuple[int, ...]]:
    """Where each element goes in the flattened output, and the output's shape."""
    require(indices.ndim in (rank + 1, rank + 2), f"x must have {rank + 1} or {rank + 2} axes, not {indices.ndim}")
    leading, counts = indices.shape[:-rank], indices.shape[-rank:]
    require(all(counts), "a spatial axis is empty")
    least = unpooled_size(counts, kernel_size, stride, padding)
    spatial = per_axis("output_size", least if output_size is None else output_size, rank)
    area = math.prod(spatial)
    require(((indices >= 0) & (indices < area)).all(), f"indices must run from 0 to {area - 1}")
    plane = namespace(indices).arange(math.prod(leading)).reshape(leading + (1,) * rank)
    return (plane * area + indices).reshape(-1), (*leading, *spatial)


def _unpool(x: Array, indices: Indices, place: Indices, shape: tuple[int, ...]) -> Result:
    require_shape("x", x, indices.shape)
    xp = namespace(x)
    source = xp.full(math.prod(shape), -1)  # the element of x that each output copies, or the 0 after the last
    xp.maximum.at(source, place, xp.arange(x.size))  # a GPU would assign to a repeated index in any order
    y = xp.concatenate([x.reshape(-1), xp.zeros(1, x.dtype)])[source]

    def pullback(dy: Array) -> tuple[Array, None]:
        return xp.where(source[place] == xp.arange(x.size), dy.reshape(-1)[place], 0).reshape(x.shape), None

    return y.reshape(shape), pullback


@op
def max_unpool1d(
    x: Array,
    indices: Indices,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Result:
    """Zeros, with each element of x, ([N,] C, L), at the place in its channel that indices names.

    Where an index is repeated, one of its elements is kept, and only that one gets a gradient.
    """
    return _unpool(x, indices, *places(1, indices, kernel_size, stride, padding, output_size))


@op
def max_unpool2d(
    x: Array,
    indices: Indices,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Result:
    """As `max_unpool1d`, for x of ([N,] C, H, W). The indices count along the flattened spatial axes."""
    return _unpool(x, indices, *places(2, indices, kernel_size, stride, padding, output_size))


@op
def max_unpool3d(
    x: Array,
    indices: Indices,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Result:
    """As `max_unpool1d`, for x of ([N,] C, D, H, W). The indices count along the flattened spatial axes."""
    return _unpool(x, indices, *places(3, indices, kernel_size, stride, padding, output_size))
