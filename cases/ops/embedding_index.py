"""Reading and writing by index."""

from __future__ import annotations

import math

import numpy as np

from layerdiff import reference
from layerdiff.cases.declare.catalogue import Item, Options, Tensors, Ties, declare, each
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.reference.arrays import scatter_add

from .embedding import sometimes
from .pooling import flushed, shares


def some_axis(d: Draw, rank: int) -> int:
    dim: int = d.option("dim", [*range(rank), *range(-rank, 0)])
    d.require(-rank <= dim < rank, f"dim {dim} is out of range")
    return dim % rank


@declare()
def gather(d: Draw) -> None:
    shape = d.shape("x", (1, 2, 2, 3), longest=5000, later=1)
    axis = some_axis(d, len(shape))
    d.require(shape[axis], "there is nothing to gather")
    count = d.size("index", -1) if d.pins.shapes.get("index") != () else 1
    index = d.pins.shapes.get("index", d.choice("the index's axes", ((count,), (count,), (count,), (2, count), ())))
    d.afford(math.prod(shape) // shape[axis] * math.prod(index))
    d.tensor("x", shape)
    d.tensor("index", index, "index", choices=shape[axis])


def scatter_ties(tensors: Tensors, options: Options, dy: Values) -> Ties:
    """Each element of the result may split its cotangent in any way among the terms that are equal to it."""
    x, index = tensors["x"], tensors["index"]
    y, pullback = reference.scatter(**tensors, **options)
    own = np.arange(x.size).reshape(x.shape)
    if options["reduce"] in ("sum", "mean"):
        dx = pullback(dy)[0]
        return Ties(dx, dx, own)
    best = x == y[index]
    low, high = shares(best, scatter_add(best.astype(int), index, len(y))[index] == 1, dy[index])
    return Ties(low, high, np.where(best, x.size + np.arange(y.size).reshape(y.shape)[index], own))


def scatter_undefined(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """Nothing has no extreme. And where base ties with x, what x's gradients add up to is open."""
    if options["reduce"] in ("sum", "mean"):
        return {}
    x, index = tensors["x"], tensors["index"]
    y, _ = reference.scatter(x, index, **options)
    if (base := tensors.get("base")) is None:
        empty = np.ones(y.shape, bool)
        empty[index] = False
        return {0: empty}
    subnormal = np.maximum(np.abs(y), np.abs(base)) < PRECISIONS["float16"].tiny
    return {"x": ((y == base) | subnormal)[index], "base": subnormal}  # flushing may tie subnormals


@declare(ties=scatter_ties, undefined=scatter_undefined, conventions=lambda _: each("reduce", "sum", "mean"))
def scatter(d: Draw) -> None:
    # Most routes take one reduction, so each gets the same share.
    d.option("reduce", ("sum", "max", "min", "mean"), required=d.narrowing.allows("reduce"))
    shape = d.shape("x", (1, 2, 2, 3), later=1)
    size = d.option("size", (d.size("base", 0, longest=5000, empty=False),), required=True)
    d.afford(size * math.prod(shape[1:]))
    d.tensor("x", shape, axis=0)
    d.tensor("index", shape[:1], "index", choices=size)
    if sometimes(d, "base", (False, True, True, True)):
        d.tensor("base", (size, *shape[1:]))


def equals(x: Values, options: Options) -> tuple[Values, Values]:
    """A label for each element, which those of its line that equal it share; and the labels of the k that are taken."""
    (_, indices), _ = reference.top_k(x, **options)
    line = np.arange(x.size).reshape(x.shape).min(axis=options["dim"], keepdims=True, initial=x.size)
    value = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    labels = np.unique(line * x.size + value, return_inverse=True)[1].reshape(x.shape)
    return labels, np.take_along_axis(labels, indices, options["dim"])


def top_k_ties(tensors: Tensors, options: Options, dy: Values) -> Ties:
    labels, taken = equals(tensors["x"], options)
    parts = shares(np.ones(dy.shape, bool), np.bincount(labels.ravel())[taken] == 1, dy)
    low, high = (scatter_add(part, taken, labels.size)[labels] for part in parts)
    return Ties(low, high, labels)


def tied_ranks(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A value that occurs twice has no one index."""
    labels, taken = equals(flushed(tensors["x"]), options)
    return {1: np.bincount(labels.ravel())[taken] > 1}


@declare(
    outputs=("y", "indices"),
    positions=("indices",),
    ties=top_k_ties,
    undefined=tied_ranks,
    conventions=lambda _: each("largest", True, False),
)
def top_k(d: Draw) -> None:
    shape = d.shape("x", (1, 2, 2, 3))
    axis = some_axis(d, len(shape))
    length = shape[axis]
    d.option("k", [min(k, length) for k in (1, 2, 5, (length + 1) // 2, length)], required=True)
    d.option("largest", (False,))
    d.tensor("x", shape, axis=axis)
