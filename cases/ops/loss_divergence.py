"""Kullback-Leibler divergences."""

from __future__ import annotations

import math
from random import Random

from layerdiff.cases.declare.catalogue import Convention, Domains, Item, Options, Shapes, Tensors, declare, each
from layerdiff.cases.declare.domains import NON_NEGATIVE, PROBABILITY, Domain, between
from layerdiff.cases.declare.draw import Draw, Narrowing, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe

from .loss import KERAS_EPS, as_in_flux, bare
from .masks import keep_mask
from .reduction import other_reductions


def _log_probabilities(random: Random, precision: Precision, shape: Shape) -> Recipe:
    lowest = -random.choice((1, 3, 3, 10, 30, 120, 1000, 1e-3))
    return Recipe("uniform", (lowest, 0), sprinkle=(0,), share=random.choice((0, 0, 0.3)))


LOG_PROBABILITY = Domain(Recipe("uniform", (-3, -0.1)), _log_probabilities, between(-math.inf, 0))


def divergence(d: Draw) -> None:
    pinned = d.pins.options.get("dim")
    fewest = 0 if pinned is None else max(pinned + 1, -pinned)
    shape = d.shape("x", [rank for rank in (2, 0, 1, 3, 4) if rank >= fewest] or [fewest])
    d.option("reduction", ("none", "sum", "batchmean"))
    dim = d.option("dim", (-1, *range(len(shape))) if shape else ())
    d.tensor("x", shape, axis=-1 if dim is None else dim)
    d.tensor("target", shape, "target")
    if d.options.get("log_input", True):
        keep_mask(d, "where", shape, shape, shape[-1:])


def other_sums(options: Options) -> list[Convention]:
    return [*other_reductions(options), *each("reduction", "batchmean")]


def probabilities(shapes: Shapes, options: Options) -> Domains:
    return {"target": PROBABILITY} if options["log_input"] else {"x": PROBABILITY, "target": PROBABILITY}


def empty_targets(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """t log t has no slope at 0."""
    return {} if options.get("eps") else {"target": tensors["target"] == 0}


@declare(logits=("x",), constant=("where",), domains=probabilities, undefined=empty_targets, conventions=other_sums)
def kl_divergence(d: Draw) -> None:
    if d.narrowing != Narrowing():
        d.option("log_input", () if "where" in (*d.narrowing.present, *d.pins.shapes) else (False,))
        d.option("eps", (KERAS_EPS, 0.01))
    elif bare(d):
        d.options.update(d.choice("form", ({}, {"log_input": False, "eps": KERAS_EPS})))
    as_in_flux(d, log_input=False, eps=0.0)
    divergence(d)


@declare(logits=("x",), constant=("where",), domains={"target": LOG_PROBABILITY}, conventions=other_sums)
def kl_divergence_log_target(d: Draw) -> None:
    divergence(d)


@declare(
    logits=("x",),
    constant=("where",),
    domains={"target": NON_NEGATIVE},
    undefined=empty_targets,
    conventions=other_sums,
)
def generalized_kl_divergence(d: Draw) -> None:
    bare(d)
    divergence(d)
