"""Activations that are made of straight lines and parabolas."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw

from .activation import elementwise

WIDTHS = (0.3, 0.1, 1.0, 1.7)


@declare(kinks=lambda options: (options["min_val"], options["max_val"]))
def hard_tanh(d: Draw) -> None:
    elementwise(d)
    d.option("min_val", (0.0, -0.3, -2.0, 0.1))
    d.option("max_val", (6.0, 0.3, 2.0, 1.7))


@declare(kinks=(0, 6))
def relu6(d: Draw) -> None:
    elementwise(d)


@declare(kinks=(-3, 3))
def hard_swish(d: Draw) -> None:
    elementwise(d)


@declare(kinks=(-1, 1))
def sparse_sigmoid(d: Draw) -> None:
    elementwise(d)


@declare(points=lambda _: (-1, 1))
def sparse_plus(d: Draw) -> None:
    elementwise(d)


# Not `kinks`, which holds x still: beside λ, the rounding of λ itself is most of the result.
@declare(points=lambda options: (-options["lambd"], options["lambd"]))
def soft_shrink(d: Draw) -> None:
    elementwise(d)
    d.option("lambd", WIDTHS)


@declare(kinks=lambda options: (-options["lambd"], options["lambd"]))
def hard_shrink(d: Draw) -> None:
    elementwise(d)
    d.option("lambd", WIDTHS)


@declare(kinks=lambda options: (options["threshold"],))
def threshold(d: Draw) -> None:
    elementwise(d)
    d.option("threshold", (1.0, 0.0, 0.3, -0.1, 2.5), required=True)
    d.option("value", (0.0, 0.0, 0.3, -1.0, 20.0), required=True)
