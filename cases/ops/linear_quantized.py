"""Products whose factors are kept in few bits."""

from __future__ import annotations

import math
from random import Random

import numpy as np

from layerdiff.cases.declare.catalogue import Item, Options, Tensors, declare
from layerdiff.cases.declare.domains import POSITIVE, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe
from layerdiff.reference.ops.linear_quantized import mean_size

from .linear import dense


def _scales(random: Random, precision: Precision, shape: Shape) -> Recipe:
    size = random.choice((1, 1, 1 / 448, 0.05, 30))
    return random.choice((Recipe("uniform", (0.2 * size, 2 * size)), Recipe("pick", (1, 0.5, 2, 0.125, 2.0**-6))))


SCALES = Domain(POSITIVE.tame, _scales, POSITIVE.holds)


@declare(
    constant=("x", "weight", "x_scale", "weight_scale", "bias"),
    domains={"x_scale": SCALES, "weight_scale": SCALES},
    unquantized=("x_scale", "weight_scale", "bias"),
)
def scaled_matmul(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 2, 3) if d.narrowing.names is None else (2,), later=1)
    d.require(len(shape) >= 2, "x must have two axes")
    columns = d.size("weight", -2, longest=5000)
    # One scale for a tensor, for a row, or for each of several blocks of a row.
    blocks = d.choice("blocks", (0, 1, 0, 1, 2, 4))
    if "x" not in d.pins.shapes:
        shape = (*shape[:-1], shape[-1] * (1 if d.model else max(blocks, 1)))
    blocks = blocks and math.gcd(blocks, shape[-1])
    d.afford(math.prod(shape[:-1]) * columns)
    d.tensor("x", shape)
    d.tensor("weight", (*shape[:-2], columns, shape[-1]))
    for name, rows in (("x_scale", shape[-2]), ("weight_scale", columns)):
        d.tensor(name, d.pins.shapes.get(name, (*shape[:-2], rows, blocks) if blocks else ()), "share")
    d.optional("bias", (columns,), "bias")


def at_the_threshold(tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """A weight within a few roundings of the threshold may be kept or dropped, so its output has no one answer."""
    weight, threshold = tensors["weight"], options["threshold"]
    threshold = mean_size(weight) / 2 if threshold is None else threshold
    near = (np.abs(np.abs(weight) - threshold) <= 2 * precision.eps * threshold + precision.tiny) & (weight != 0)
    return {0: np.broadcast_to(near.any(axis=1), (*tensors["x"].shape[:-1], len(weight)))}


@declare(unresolved=at_the_threshold, derivative_under={"straight_through": False}, composite=True)
def ternary_dense(d: Draw) -> None:
    dense(d)
    d.option("threshold", (0.3, 0.0, 0.05, 0.7))
    if d.choice("the true derivative may be asked for", (False, False, True)):
        d.option("straight_through", (False,))
