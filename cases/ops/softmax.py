"""Softmaxes."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import LONG, Draw, Shape

from .masks import keep_mask


def shape_and_dim(d: Draw, longest: int = LONG[-1]) -> tuple[Shape, int]:
    """A shape for x, and one of its axes as the option dim: most often the last or the longest."""
    shape = d.shape("x", ranks_with_dim(d), longest, any_rank=True)
    rank, long = len(shape), _longest(shape)
    return shape, d.option("dim", (long, *range(rank), long - rank, *range(-rank, -1)))


def along_an_axis(d: Draw) -> None:
    shape, dim = shape_and_dim(d)
    d.tensor("x", shape, axis=dim)


def among_some(d: Draw) -> None:
    along_an_axis(d)
    shape = d.slots["x"].shape
    keep_mask(d, "where", shape, shape, shape[-1:], (*shape[:-1], 1))


def ranks_with_dim(d: Draw) -> range:
    """Those that have the axes that a user has pinned."""
    dim = d.pins.options.get("dim") or 0
    least = max(axis + 1 if axis >= 0 else -axis for axis in ((dim,) if isinstance(dim, int) else dim))
    return range(least, max(least, 4) + 1)


def _longest(shape: Shape) -> int:
    return max(range(len(shape)), key=shape.__getitem__, default=0)


@declare(logits=("x",), constant=("where",), conventions=lambda _: each("dim", 0, 1))
def softmax(d: Draw) -> None:
    among_some(d)


@declare(logits=("x",), constant=("where",), conventions=lambda _: each("dim", 0, 1))
def log_softmax(d: Draw) -> None:
    among_some(d)


@declare(conventions=lambda _: each("dim", 0, 1))
def softmin(d: Draw) -> None:
    along_an_axis(d)


@declare(logits=("x",), conventions=lambda _: each("dim", 0, 1))
def sparsemax(d: Draw) -> None:
    along_an_axis(d)


def _reduced(d: Draw, *extras: str) -> None:
    """Few frameworks take the extra tensors, so half of the signatures have none."""
    shape = d.shape("x", ranks_with_dim(d), any_rank=True)
    rank, longest = len(shape), _longest(shape)
    several = ((0, -1), tuple(range(1, rank))) if rank > 2 else (tuple(range(rank)),)
    dim = d.option("dim", (longest, None, *range(rank), longest - rank, *several))
    d.option("keepdim", (True,))
    d.tensor("x", shape, axis=dim if isinstance(dim, int) else -1)
    if any(name in (*d.narrowing.present, *d.pins.shapes) for name in extras) or d.choice("extras", (False, True)):
        for name in extras:
            own = d.pins.shapes.get(name) or d.choice(f"{name}'s shape", (shape, shape[-1:]))
            d.optional(name, own, "keep" if name == "mask" else "share")


@declare(logits=("x",), constant=("mask",), conventions=lambda _: each("dim", None, 0, 1))
def logsumexp(d: Draw) -> None:
    _reduced(d, "weight", "mask")


@declare(logits=("x",), constant=("mask",), conventions=lambda _: each("dim", None, 0, 1))
def logmeanexp(d: Draw) -> None:
    _reduced(d, "mask")
