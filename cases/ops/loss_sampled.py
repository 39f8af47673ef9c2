"""Losses over a large vocabulary that never compute all of its logits."""

from __future__ import annotations

from functools import partial
from random import Random

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Options, Shapes, declare, each
from layerdiff.cases.declare.domains import POSITIVE, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.reference.ops.loss_sampled import cluster_widths


def _counts(random: Random, precision: Precision, shape: Shape) -> Recipe:
    most = random.choice((1, 1, 0.01, 20))
    return Recipe("uniform", (most / 20, most))


def candidates(shapes: Shapes, options: Options) -> Domains:
    """No class is sampled twice."""
    (count,), classes = shapes["sampled"], shapes["weight"][0]

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        return literal(np.array(random.sample(range(classes), count)))

    def holds(values: Values, precision: Precision) -> bool:
        return len(np.unique(values)) == count and bool(((values >= 0) & (values < classes)).all())

    expected = Domain(POSITIVE.tame, _counts, POSITIVE.holds)
    sampled = Domain(literal(np.arange(count)), draw, holds)
    return {"sampled": sampled, "target_count": expected, "sampled_count": expected}


def _rows(d: Draw, later: int) -> Shape:
    shape = d.shape("x", (2,), longest=5000, least=(1,), later=later)
    d.require(len(shape) == 2, "x must have two axes")
    return shape


def _sampled(d: Draw) -> None:
    rows, features = _rows(d, later=1)
    classes = d.size("weight", 0, longest=5000, empty=False)
    classes += 0 if "weight" in d.pins.shapes else d.choice("more classes", (0, 4))
    true = d.pinned("target", 1) if "target" in d.pins.shapes else d.choice("true classes", (1, 1, 2))
    counts = [min(count, classes) for count in (2, 1, 5, 64)]
    count = d.pinned("sampled", 0) if "sampled" in d.pins.shapes else d.choice("sampled classes", counts)
    d.require(count <= classes, "there are more samples than classes")
    d.option("remove_accidental_hits", (True, False))
    d.afford(rows * max(count, true * features))
    d.tensor("x", (rows, features))
    d.tensor("weight", (classes, features), "weight")
    d.tensor("bias", (classes,), "bias")
    d.tensor("target", (rows, true), "index", choices=classes)
    d.tensor("sampled", (count,), "index", choices=classes)
    d.tensor("target_count", (rows, true))
    d.tensor("sampled_count", (count,))


sampling = partial(
    declare,
    constant=("target_count", "sampled_count"),
    domains=candidates,
    composite=True,
    conventions=lambda _: each("remove_accidental_hits", True, False),
)


@sampling()
def nce_loss(d: Draw) -> None:
    _sampled(d)


@sampling()
def sampled_softmax_loss(d: Draw) -> None:
    _sampled(d)


@declare(outputs=("y", "loss"), composite=True)
def adaptive_log_softmax_loss(d: Draw) -> None:
    rows, features = _rows(d, later=1)
    features += 0 if "x" in d.pins.shapes or d.model else d.choice("more features", (4, 0, 15))
    cutoffs = d.option("cutoffs", ((2,), (1,), (2, 4), (1, 3, 4), (8, 24)), required=True)
    tail = d.size("tail_weight", 0, longest=5000, empty=False)
    tail += 0 if "tail_weight" in d.pins.shapes else cutoffs[-1] - cutoffs[0]
    widths, head = (
        cluster_widths(features, len(cutoffs), d.option("div_value", (2.0, 1.0, 1.5))),
        cutoffs[0] + len(cutoffs),
    )
    d.afford(rows * (head + tail))
    d.tensor("x", (rows, features))
    d.tensor("target", (rows,), "index", choices=cutoffs[0] + tail)
    d.tensor("head_weight", (head, features), "weight")
    d.tensor("projection", (sum(widths), features), "weight")
    d.tensor("tail_weight", (tail, widths[0]), "weight")
    d.optional("head_bias", (head,), "bias")
