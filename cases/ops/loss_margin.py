"""Margin losses. A label of ±1 is a name rather than a quantity, so nobody is asked for its gradient."""

from __future__ import annotations

import math
from typing import Any

from layerdiff.cases.declare.catalogue import Convention, declare
from layerdiff.cases.declare.domains import PROBABILITY, SIGNS
from layerdiff.cases.declare.draw import LONG, Draw, Shape

from .loss_regression import pairs
from .reduction import other_reductions, reduction

SIGNED: dict[str, Any] = {"domains": {"target": SIGNS}, "constant": ("target",), "conventions": other_reductions}
MARGINS = (0.3, 0.1, 2.0, 5.0)


def scores(d: Draw, most_classes: int = LONG[-1]) -> Shape:
    shape = d.shape("x", (2, 2, 2, 1), longest=(LONG[-1], most_classes), least=(1,))
    d.require(len(shape) in (1, 2) and shape[-1], "x must have shape (C,) or (N, C), with at least one class")
    reduction(d)
    d.tensor("x", shape)
    return shape


def labelled_scores(d: Draw) -> Shape:
    shape = scores(d)
    d.tensor("target", shape[:-1], "index", choices=shape[-1])
    return shape


@declare(**SIGNED, points=lambda _: (1, -1))
def hinge_loss(d: Draw) -> None:
    pairs(d)


@declare(**SIGNED, points=lambda _: (1, -1))
def squared_hinge_loss(d: Draw) -> None:
    pairs(d)


@declare(**SIGNED)
def perceptron_loss(d: Draw) -> None:
    pairs(d)


@declare(**SIGNED)
def soft_margin_loss(d: Draw) -> None:
    pairs(d)


@declare(**SIGNED, points=lambda options: (options["margin"], -options["margin"]))
def margin_ranking_loss(d: Draw) -> None:
    d.tensor("input2", pairs(d))
    d.option("margin", (1.0, *MARGINS, -0.3))


@declare(**SIGNED, points=lambda options: (options["margin"],))
def hinge_embedding_loss(d: Draw) -> None:
    pairs(d)
    d.option("margin", (*MARGINS, 0.0))


@declare(domains={"target": PROBABILITY}, conventions=other_reductions)
def multilabel_soft_margin_loss(d: Draw) -> None:
    shape = scores(d)
    d.tensor("target", shape, "target")
    d.optional("weight", shape[-1:], "share")


@declare(
    conventions=lambda options: [
        *other_reductions(options),
        Convention({"clamp_rival": True}, name="a best other score of at least 0"),
    ]
)
def multiclass_hinge_loss(d: Draw) -> None:
    labelled_scores(d)
    d.option("clamp_rival", (True,))


@declare(conventions=other_reductions)
def multiclass_perceptron_loss(d: Draw) -> None:
    labelled_scores(d)


@declare(constant=("weight",), points=lambda options: (options["margin"],), conventions=other_reductions)
def multi_margin_loss(d: Draw) -> None:
    d.optional("weight", labelled_scores(d)[-1:], "share")
    d.option("p", (2,))
    d.option("margin", (*MARGINS, 0.0))


@declare(conventions=other_reductions)
def multilabel_margin_loss(d: Draw) -> None:
    shape = scores(d, most_classes=300)
    d.afford(math.prod(shape) * shape[-1])  # each label meets each class
    d.tensor("target", shape, "index", choices=shape[-1], special=d.choice("the lists' end", (-1, -1, -1, None)))
