"""Relatives of cross-entropy."""

from __future__ import annotations

from functools import partial

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Domains, Item, Options, Shapes, Tensors, declare, each
from layerdiff.cases.declare.domains import distributions
from layerdiff.cases.declare.draw import Draw, Narrowing, Shape
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.loss import chosen_classes, classes_last

from .loss import (
    KERAS_EPS,
    as_in_flux,
    bare,
    class_axis,
    class_targets,
    ignore_index,
    kept_classes,
    scores,
    smoothing,
    soft_targets,
)
from .reduction import other_reductions, reduction


def predictions(shapes: Shapes, options: Options) -> Domains:
    return {} if options.get("from_logits") else {"x": distributions(class_axis(shapes["x"]))}


def predictions_and_targets(shapes: Shapes, options: Options) -> Domains:
    return {**predictions(shapes, options), **soft_targets(shapes, options)}


def other_clippings(options: Options) -> list[Convention]:
    return [*other_reductions(options), *each("eps", 0.0, KERAS_EPS), *each("normalize", False, True)]


def clipping(d: Draw) -> None:
    bare(d, 3, normalize=True, eps=KERAS_EPS)
    reduction(d)
    d.option("normalize", (True,))
    d.option("eps", (KERAS_EPS, 0.01))


def focal_scores(d: Draw) -> tuple[Shape, int]:
    pinned = d.pins.options.get("alpha")
    shape, classes = scores(d, len(pinned) if isinstance(pinned, tuple | list) else None)
    by_class = [(0.3, 1.0, 0.1, 2.0, 0.7)[:classes]] if classes <= 5 else []
    d.option("alpha", (1.0, 0.3, *by_class))
    d.option("gamma", (1.0, 0.0, 0.3, 3.0))
    d.option("from_logits", (True,))
    return shape, classes


@declare(domains=predictions_and_targets, conventions=other_clippings)
def categorical_cross_entropy(d: Draw) -> None:
    d.tensor("target", scores(d)[0], "target")
    clipping(d)
    smoothing(d)
    as_in_flux(d, label_smoothing=0.0, normalize=False, eps=0.0)


@declare(domains=predictions_and_targets, conventions=other_clippings)
def categorical_focal_loss(d: Draw) -> None:
    d.tensor("target", focal_scores(d)[0], "target")
    clipping(d)
    smoothing(d)
    as_in_flux(d, alpha=1.0, label_smoothing=0.0, from_logits=False, normalize=False, eps=0.0)


@declare(domains=predictions, conventions=other_clippings)
def sparse_categorical_focal_loss(d: Draw) -> None:
    if d.narrowing == Narrowing() and d.choice("plain cross-entropy of probabilities", (False, False, True)):
        d.options.update(alpha=1.0, gamma=0.0, from_logits=False)
    shape, classes = focal_scores(d)
    class_targets(d, shape, ignore_index(d, classes))
    clipping(d)


def impossible_targets(score: float, tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A sample has no derivative if its class has the score that rules it out."""
    x, move_back = classes_last(tensors["x"])
    impossible = (chosen_classes(x, tensors["target"]) & (x == score)).any(axis=-1, keepdims=True)
    return {"x": move_back(np.broadcast_to(impossible, x.shape))}


@declare(domains=predictions, undefined=partial(impossible_targets, 0), conventions=other_reductions)
def generalized_cross_entropy(d: Draw) -> None:
    class_targets(d, scores(d)[0])
    bare(d, 2)
    reduction(d)
    d.option("q", (0.7, 0.1, 0.01, 0.99))


@declare(constant=("where",), logits=("x",), domains=soft_targets, conventions=other_reductions)
def poly_cross_entropy(d: Draw) -> None:
    d.tensor("target", scores(d)[0], "target")
    bare(d, 2)
    reduction(d)
    d.option("epsilon", (1.0, -1.0, 0.3, 0.0))
    kept_classes(d)
