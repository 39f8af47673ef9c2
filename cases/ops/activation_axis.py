"""Activations that treat the positions along one axis differently."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import Draw

from .softmax import shape_and_dim


def _in_pieces(d: Draw, pieces: int) -> None:
    """An x whose length along dim is a multiple of `pieces`."""
    shape, dim = shape_and_dim(d, longest=5000)
    d.require(-len(shape) <= dim < len(shape), f"x has no axis {dim}")
    sizes = list(shape)
    if "x" not in d.pins.shapes:
        sizes[dim] *= pieces
    d.tensor("x", sizes, axis=dim)


@declare(kinks=(0,))
def prelu(d: Draw) -> None:
    shape = d.shape("x", (*range(5), 2, 4), any_rank=True)
    channels = shape[1:2] or (1,)
    own = d.choice("the weight's shape", ((1,), (1,), channels, channels, channels, shape[1:] or (1,)))
    d.tensor("x", shape)
    d.tensor("weight", d.pins.shapes.get("weight", own), "weight")


@declare(kinks=(0,), conventions=lambda _: each("dim", 0, 1))
def crelu(d: Draw) -> None:
    _in_pieces(d, 1)


@declare(conventions=lambda _: each("dim", 0, 1))
def glu(d: Draw) -> None:
    _in_pieces(d, 2)


@declare(conventions=lambda _: each("dim", 0, 1))
def maxout(d: Draw) -> None:
    _in_pieces(d, d.option("pieces", (3, 1, 4, 5)))
