"""Scaling vectors and weights to a norm of 1."""

from __future__ import annotations

import math

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Item, Options, Tensors, declare, each
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import FLOATS, PRECISIONS, Values

from .loss import as_in_flux
from .normalization import seldom

ORDERS = (1.0, 3.0, math.inf, 1.5)


def other_floors(options: Options) -> list[Convention]:
    return each("eps", 1e-6, 1e-7, 1e-8, 1e-12, 0.0)


def vector_axis(d: Draw, shape: Shape) -> int:
    """Draw `dim`. The default may not exist in a single vector."""
    dim = d.option("dim", (-1, 0, len(shape) - 1), required=len(shape) == 1 and d.narrowing.allows("dim"))
    d.require(dim is None or -len(shape) <= dim < len(shape), f"x has no dim {dim}")
    return int(dim or 0)


@declare(conventions=other_floors)
def lp_normalize(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 2, 3, 4), any_rank=True)
    d.tensor("x", shape, axis=vector_axis(d, shape))
    d.option("p", ORDERS)
    d.option("eps", (0.0, 1e-6, 0.0, 0.1))


@declare(conventions=other_floors)
def weight_norm(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 2, 3, 4), any_rank=True)
    dim = d.option("dim", (-1, len(shape) // 2, None))
    d.require(dim is None or -len(shape) <= dim < len(shape), f"x has no dim {dim}")
    d.option("eps", (1e-12, 0.0, 1e-3))
    if as_in_flux(d):
        d.options["eps"] = d.choice("a dtype's eps", [PRECISIONS[name].eps for name in FLOATS])
    d.tensor("x", shape)
    d.optional("gain", () if dim is None else (shape[dim],), "weight")


def no_direction(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A matrix of zeros has no first singular vectors."""
    return dict.fromkeys((1, 2), np.asarray(not tensors["x"].any()))


@declare(
    outputs=("y", "u", "v"),
    state=("u", "v"),
    constant=("u", "v"),
    undefined=no_direction,
    derivative_under={"training": False, "eps": 0.0},
    conventions=lambda options: [
        *other_floors(options),
        Convention({"u_first": not options["u_first"]}, name="the other order of updating u and v"),
    ],
)
def spectral_norm(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 3, 4))
    axis = vector_axis(d, shape) % len(shape)
    d.tensor("x", shape)
    d.tensor("u", (shape[axis],), "weight")
    if seldom(d, "v"):
        d.tensor("v", (math.prod(shape[:axis] + shape[axis + 1 :]),), "weight")
        if not d.option("training", (True, False)):
            return
        d.option("u_first", (True,))
    else:
        d.option("add_eps", (True,))
    d.option("n_power_iterations", (2, 3))
    d.option("eps", (1e-7, 1e-7, 1e-7, 1e-7, 0.01))
