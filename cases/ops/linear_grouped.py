"""The product of a mixture of experts."""

from __future__ import annotations

from random import Random

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Options, Shapes, declare
from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision
from layerdiff.cases.model.recipes import Recipe, literal


def runs(shapes: Shapes, options: Options) -> Domains:
    """Even, uneven, and with experts that get no token."""
    rows, (groups,) = shapes["x"][0], shapes["group_sizes"]

    def between(cuts: list[int]) -> Recipe:
        return literal(np.diff([0, *sorted(cuts), rows]))

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        places = random.choice((range(rows + 1), range(rows + 1), (0, rows), (0, rows // 2, rows)))
        return between(random.choices(places, k=groups - 1))

    even = between([rows * group // groups for group in range(1, groups)])
    return {"group_sizes": Domain(even, draw, lambda sizes, _: bool((sizes >= 0).all() and sizes.sum() == rows))}


@declare(domains=runs)
def grouped_matmul(d: Draw) -> None:
    shape = d.shape("x", (2,), later=1)
    d.require(len(shape) == 2, "x must have two axes")
    (rows, inner), columns = shape, d.size("weight", 2, longest=5000)
    groups = d.pinned("weight", 0) if "weight" in d.pins.shapes else d.choice("groups", (2, 1, 3, 4, 8))
    if not d.pins.shapes and d.choice("whole vectors", (False, True)):  # which is all that some kernels take
        inner, columns = inner + -inner % 8, columns + -columns % 8
    d.afford(rows * columns)
    d.tensor("x", (rows, inner))
    d.tensor("weight", (groups, inner, columns), "weight")
    d.tensor("group_sizes", (groups,), "index", choices=rows + 1)
