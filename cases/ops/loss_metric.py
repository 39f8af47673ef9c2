"""Losses between embeddings."""

from __future__ import annotations

import math

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Domains, Options, Shapes, declare, each
from layerdiff.cases.declare.domains import BINARY, SIGNS, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.recipes import Recipe

from .distance import MOST_ROWS
from .normalization import seldom
from .normalization_vectors import ORDERS
from .reduction import other_reductions, reduction

CLASSES = 3  # few, so that a small batch has pairs of both kinds


@declare(
    constant=("target",),
    domains={"target": SIGNS},
    conventions=other_reductions,
    also_right=lambda options: [{"eps": float(np.float32(options["eps"]))}],  # a guard's last digits mean nothing
)
def cosine_embedding_loss(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 1))
    d.option("margin", (0.3, 0.5, -0.5))
    d.option("eps", (1e-12, 1e-12, 0.0))
    reduction(d)
    d.tensor("x", shape)
    d.tensor("input2", shape)
    d.tensor("target", shape[:-1], "target")


@declare(
    conventions=lambda options: [
        *other_reductions(options),
        Convention({"add_eps": not options["add_eps"]}, name="eps in its other place"),
    ]
)
def triplet_margin_loss(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 1, 3))
    add_eps = d.option("add_eps", (True,))
    d.option("margin", (0.3, 2.0, 10.0))
    d.option("p", [p for p in ORDERS if p < math.inf or not add_eps])
    d.option("eps", (0.0, 0.1))
    d.option("swap", () if add_eps else (True,))
    axis = d.option("dim", (0,) if add_eps else ())
    reduction(d)
    for name in ("x", "positive", "negative"):
        d.tensor(name, shape, axis=axis)


@declare(domains={"target": BINARY}, points=lambda options: (options["margin"],), conventions=other_reductions)
def contrastive_loss(d: Draw) -> None:
    shape = d.shape("x", range(1, 4))
    d.option("margin", (0.3, 2.0, 0.0))
    reduction(d)
    d.tensor("x", shape)
    d.tensor("target", shape, "target")


def labelled_rows(d: Draw) -> Shape:
    shape = d.shape("x", (2,), longest=(MOST_ROWS, 12_000))
    d.require(len(shape) == 2, "x must be (batch, features)")
    if shape[0] and "x" not in d.pins.shapes:
        shape = (shape[0] + 2, shape[1])  # it takes three rows to have pairs of both kinds
    d.tensor("x", shape)
    d.tensor("target", shape[:1], "index", choices=CLASSES)
    return shape


ROOTS_OF_EPS = (2.0**-11.5, 2.0**-26)  # the least norm, where its square is held to the eps of float32 or float64


@declare(conventions=lambda options: [*other_reductions(options), *each("eps", *ROOTS_OF_EPS, 1e-12)])
def ntxent_loss(d: Draw) -> None:
    labelled_rows(d)
    d.option("temperature", (0.5, 1.0, 0.1, 0.01))
    d.option("eps", (*ROOTS_OF_EPS, *ROOTS_OF_EPS, 1e-3))
    d.option("reduction", ("mean", "mean", "none", "sum"))


def unit_ball(features: int) -> Domain:
    """Rows with a norm of at most 1: scattered, on the sphere, or nearly parallel."""
    edge = max(features, 1) ** -0.5
    scattered = Recipe("uniform", (-edge, edge))
    recipes = (
        scattered,
        Recipe("pick", (-edge, edge)),
        Recipe("pick", (-edge, edge, edge, edge)),
        Recipe("uniform", (0.5 * edge, edge)),
        Recipe("uniform", (0.9 * edge, edge), sprinkle=(-edge, 0), share=0.1),
    )
    return Domain(
        scattered,
        lambda random, precision, shape: random.choice(recipes),
        lambda values, precision: bool(
            (np.square(values.astype(float)).sum(axis=-1) <= 1 + 1e-9 + precision.eps).all()
        ),
    )


def embeddings(shapes: Shapes, options: Options) -> Domains:
    return dict.fromkeys(("x", "ref_embeddings"), unit_ball(shapes["x"][-1]))


@declare(
    domains=embeddings,
    derivative_under={"detach_weights": False},
    conventions=lambda options: [*other_reductions(options), *each("detach_weights", False, True)],
)
def circle_loss(d: Draw) -> None:
    rows, features = labelled_rows(d)
    other_rows = seldom(d, "ref_embeddings")
    other_labels = d.present("ref_labels") if other_rows else seldom(d, "ref_labels")
    if other_rows and other_labels:
        rows = d.size("ref_embeddings", 0, MOST_ROWS)
    if other_rows:
        d.tensor("ref_embeddings", (rows, features))
    if other_labels:
        d.tensor("ref_labels", (rows,), "index", choices=CLASSES)
    d.option("gamma", (1.0, 10.0, 256.0))
    d.option("margin", (0.25, 0.1))
    d.option("remove_diagonal", (False,))
    d.option("detach_weights", (False, False, True))
    reduction(d)
