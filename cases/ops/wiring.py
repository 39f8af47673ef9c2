"""What joins layers in a model."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw

# Compilers rewrite a product by its constant: by its sign, and by whether it is 1, an integer or a power of two.
FACTORS = (0.5, 8, 2.0, 1.702, 0.3, 32**0.5, -0.7, -1.0, 1.0)


def _pair(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), any_rank=True)
    shapes = (shape, shape, shape, shape[-1:], shape[-2:], (*shape[:-1], 1), (), (2, *shape))
    d.tensor("x", shape)
    d.tensor("other", d.pins.shapes["other"] if "other" in d.pins.shapes else d.choice("the other shape", shapes))


@declare()
def add(d: Draw) -> None:
    _pair(d)
    if d.choice("a scaled term", (False, False, True)):  # few frameworks have one
        d.option("alpha", (2, 0.5, -1.0))


@declare()
def multiply(d: Draw) -> None:
    _pair(d)


@declare()
def rescale(d: Draw) -> None:
    d.tensor("x", d.shape("x", range(1, 5), any_rank=True))
    d.option("factor", FACTORS, required=True)
    d.option("divide", (True,))


@declare()
def transpose(d: Draw) -> None:
    shape = d.shape("x", range(2, 6), any_rank=True)
    d.require(len(shape) >= 2, "x must have two axes")
    d.option("dim0", range(len(shape) - 1))
    d.option("dim1", range(1, len(shape)))
    d.tensor("x", shape)
