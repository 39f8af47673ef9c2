"""Sampling on a grid."""

from __future__ import annotations

import math
from dataclasses import replace
from random import Random

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Item, Options, Shapes, Tensors, declare, each
from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe

from .resampling import spatial_rank


def positions(shapes: Shapes, options: Options) -> Domains:
    """Inside the image, around it and far from it; on its edges, on the centres of elements and between two."""
    length = max(shapes["x"][2:])
    low, high = (-1, 1) if options["normalized"] else (-0.5, min(shapes["x"][2:]) - 0.5)

    def reaching(share: float) -> Recipe:
        return Recipe("uniform", (low - share * (high - low), high + share * (high - low)))

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        marks = (-1, 1, 0, 0.5, -0.5, 1 / length - 1, 3) if options["normalized"] else (0, 1, -1, 0.5, high, length - 1)
        crowded = Recipe("uniform", (0.1, 0.2))  # many outputs to an input make a long sum in the backward pass
        marked = replace(reaching(0.1), sprinkle=marks, share=0.6)
        whole = reaching(0) if options["normalized"] else Recipe("uniform", (0, length))
        around = map(reaching, (0, 0.2, 0.2, 2, 20))
        return random.choice((whole, *around, marked, crowded))

    return {"grid": Domain(reaching(0.1), draw, lambda values, precision: bool(np.isfinite(values).all()))}


def lost_positions(tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """Reflected from so far that one rounding spans more than an element, a position could lie anywhere."""
    elements = max(tensors["x"].shape[2:]) / 2 if options["normalized"] else 1
    span = np.abs(tensors["grid"]).max(initial=0) * elements * precision.eps
    return dict.fromkeys((0, "x", "grid"), np.array(options["padding_mode"] == "reflection" and span > 1))


@declare(
    domains=positions,
    unresolved=lost_positions,
    conventions=lambda _: [*each("align_corners", True), *each("padding_mode", "border")],
)
def grid_sample(d: Draw) -> None:
    rank = spatial_rank(d, (2, 2, 3))
    d.option("mode", ("nearest", "bicubic") if rank == 2 else ("nearest",))
    d.option("padding_mode", ("border", "reflection"))
    d.option("align_corners", (True, True, False))
    # Functions that count in elements take one array, which has no batch or channels.
    alone = not d.option("normalized", (False, False, True)) and d.choice("one plane", (False, True, True))
    shape = d.shape("x", (rank + 2,), longest=300, least=[1] * (rank + 1), later=rank)
    if alone and "x" not in d.pins.shapes:
        shape = (min(shape[0], 1), 1, *shape[2:])
    outputs = [d.size("grid", axis + 1, longest=5000) for axis in range(rank)]
    d.afford(math.prod((*shape[:2], *outputs)) * 2**rank)
    d.tensor("x", shape)
    d.tensor("grid", (shape[0], *outputs, rank), "target")


@declare(conventions=lambda _: each("align_corners", True))
def affine_grid(d: Draw) -> None:
    d.option("align_corners", (True, True, False))
    rank = d.pinned("x", 1) if "x" in d.pins.shapes else d.choice("spatial axes", (2, 2, 3))
    batch, *lengths = d.shape("outputs", (rank + 1,), longest=5000, least=[1] * rank)
    batch = d.pinned("x", 0) if "x" in d.pins.shapes else batch
    size = d.option("size", [(batch, 1, *lengths)], required=True)
    d.afford(size[0] * math.prod(size[2:]) * rank)
    d.tensor("x", (size[0], len(size) - 2, len(size) - 1))
