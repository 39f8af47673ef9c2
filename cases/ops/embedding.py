"""Embeddings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from random import Random

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Options, Shapes, declare, each
from layerdiff.cases.declare.domains import POSITIVE, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe

from .windows import beyond_torch


def sometimes(d: Draw, name: str, odds: tuple[bool, ...]) -> bool:
    """Whether an optional tensor is given, for one that many routes cannot take: less often than usual."""
    return name in (*d.narrowing.present, *d.pins.shapes) or (d.present(name) and d.choice(f"{name} is kept", odds))


def lookup(d: Draw, shape: Shape, *, by_frequency: bool = True) -> int:
    """Draw indices of this shape and their table, and give its number of features."""
    rows, features = d.size("weight", 0, longest=5000, empty=False), d.size("weight", 1, longest=1025)
    padding = d.option("padding_idx", (0, rows - 1, -1, rows // 2))
    if d.option("max_norm", (1.0, 0.3)) is not None:
        d.option("norm_type", (1.0, 3.0))
    if by_frequency:
        d.option("scale_grad_by_freq", (True,))
    d.afford(math.prod(shape) * features)
    d.tensor("x", shape, "index", choices=rows, special=None if padding is None else padding % max(rows, 1))
    d.tensor("weight", (rows, features))
    return features


def rescaled(options: Options) -> tuple[str, ...]:
    return () if options["max_norm"] is None else ("weight",)


def offsets_into(length: int, bags: int, closed: bool) -> Domain:
    """Where each bag starts, and if `closed` where the last one ends. Bags may be uneven, or empty."""

    def recipe(starts: Iterable[int]) -> Recipe:
        return Recipe("literal", (*sorted(starts), *([length] if closed else [])))

    def draw(random: Random, precision: Precision, shape: Shape) -> Recipe:
        if not bags:
            return even
        if bags <= length and random.random() < 0.6:
            return recipe([0, *random.sample(range(1, length), bags - 1)])
        return recipe([0, *random.choices(range(length + 1), k=bags - 1)])

    def holds(values: Values, precision: Precision) -> bool:
        edges = values if closed else np.append(values, length)
        return bool(edges[0] == 0 and edges[-1] == length and (np.diff(edges) >= 0).all())

    even = recipe(bag * length // bags for bag in range(bags))
    return Domain(even, draw, holds)


def bag_domains(shapes: Shapes, options: Options) -> Domains:
    domains = {"per_sample_weights": POSITIVE} if options["mode"] in ("mean", "sqrtn") else {}
    if "offsets" in shapes:
        closed = options["include_last_offset"]
        domains["offsets"] = offsets_into(math.prod(shapes["x"]), math.prod(shapes["offsets"]) - closed, closed)
    return domains


@declare(rewrites=rescaled, derivative_under={"padding_idx": None, "max_norm": None, "scale_grad_by_freq": False})
def embedding(d: Draw) -> None:
    lookup(d, d.shape("x", range(4), later=2, any_rank=True))


@declare(
    rewrites=rescaled,
    domains=bag_domains,
    conventions=lambda _: each("mode", "sum", "mean"),
    derivative_under={"max_norm": None, "scale_grad_by_freq": False},
)
def embedding_bag(d: Draw) -> None:
    weighted = "per_sample_weights" in (*d.narrowing.present, *d.pins.shapes)
    modes = ("sum",) if weighted else ("sum", "max") * 2 + ("sum", "sqrtn") * beyond_torch(d)
    mode = d.option("mode", modes, required=weighted and d.narrowing.allows("mode"))
    flat = len(d.pins.shapes["x"]) == 1 if "x" in d.pins.shapes else d.present("offsets")
    shape = d.shape("x", (1 if flat else 2,), later=2 + flat)
    if flat and "x" not in d.pins.shapes and d.choice("fuller bags", (False, True, True)) and shape[0] < 8:
        shape = (4 * shape[0],)
    features = lookup(d, shape, by_frequency=mode != "max")
    if flat:
        closed = d.option("include_last_offset", (True,))
        count = d.size("offsets", 0, longest=300, empty=False)
        d.tensor("offsets", (count if "offsets" in d.pins.shapes else count + closed,), "index", choices=shape[0] + 1)
        d.afford(count * features * (shape[0] if mode == "max" else 1))
    averages = mode != "max" and (beyond_torch(d) or not d.narrowing.allows("mode"))
    if sometimes(d, "per_sample_weights", (True,) if mode == "sum" else (False, averages)):
        d.tensor("per_sample_weights", shape, "weight")


def labels(d: Draw, shape: Shape, *, inferred: bool) -> None:
    """Draw the classes and x. Without validation, some of x is no class."""
    size = d.size("classes", 0, longest=5000, empty=False)
    given = d.option("num_classes", (size,), required=not inferred or not math.prod(shape))
    classes = size if given == -1 else given
    d.afford(math.prod(shape) * classes)
    if given == -1 or d.option("validate", (False,)):
        d.tensor("x", shape, "index", choices=classes)
    else:
        d.tensor("x", shape, "index", choices=classes + 1, special=-1)


@declare()
def one_hot(d: Draw) -> None:
    shape = d.shape("x", range(4), later=1, any_rank=True)
    d.option("dim", (0, len(shape) // 2, len(shape), -len(shape) - 1))
    labels(d, shape, inferred=True)


@declare()
def multi_hot(d: Draw) -> None:
    labels(d, d.shape("x", (1, 2), later=1), inferred=False)
