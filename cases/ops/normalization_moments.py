"""Means and variances."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.reference.axes import Dims

from .normalization import EPSILONS, other_epsilons, seldom


def reduced_axes(d: Draw, shape: Shape) -> list[int]:
    """Draw `dim`, and give the axes that it names."""
    rank = len(shape)
    several: list[Dims] = [(0, -1), (-2, -1), (0, *range(2, rank))] if rank >= 2 else []
    dim = d.option("dim", (-1, 0, rank // 2, *several, None))
    dims = range(rank) if dim is None else (dim,) if isinstance(dim, int) else dim
    d.require(rank and all(-rank <= axis < rank for axis in dims), f"x has no dim {dim}")
    return [axis % rank for axis in dims]


def squashed(shape: Shape, axes: list[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@declare(outputs=("mean", "variance"), conventions=lambda options: each("correction", 0, 1))
def moments(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), any_rank=True)
    d.tensor("x", shape, axis=reduced_axes(d, shape)[-1])
    d.option("correction", (1,))
    d.option("keepdim", (True,))


@declare(outputs=("mean", "variance"))
def weighted_moments(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), any_rank=True)
    d.tensor("x", shape, axis=reduced_axes(d, shape)[-1])
    d.option("keepdim", (True,))
    weights = d.choice("the weights' shape", (shape, shape, shape[-1:], squashed(shape, [len(shape) - 1])))
    d.tensor("weight", d.pins.shapes.get("weight", weights), "share")


@declare(constant=("mask",), conventions=other_epsilons)
def standardize(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), any_rank=True)
    axes = reduced_axes(d, shape)
    d.option("eps", EPSILONS)
    d.tensor("x", shape, axis=axes[-1])
    if seldom(d, "mean"):
        d.tensor("mean", squashed(shape, axes), "mean")
    if seldom(d, "variance"):
        d.tensor("variance", squashed(shape, axes), "variance")
    if seldom(d, "mask"):
        d.tensor("mask", shape, "keep")
