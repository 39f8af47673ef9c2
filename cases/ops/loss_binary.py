"""Cross-entropies in which every element is a choice between two classes."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.cases.declare.catalogue import Convention, Domains, Item, Options, Shapes, Tensors, declare, each
from layerdiff.cases.declare.domains import BINARY, PROBABILITY
from layerdiff.cases.declare.draw import Draw, Narrowing, Shape
from layerdiff.cases.model.dtypes import Values

from .loss import KERAS_EPS, as_in_flux, bare, smoothing
from .reduction import other_reductions, reduction

# Soft labels are valid, but hard ones are the usual kind.
LABELS = replace(PROBABILITY, draw=lambda random, *where: random.choice((BINARY, PROBABILITY)).draw(random, *where))


def pair(d: Draw) -> Shape:
    shape = d.shape("x", range(5), any_rank=True)
    d.tensor("x", shape)
    d.tensor("target", shape, "target")
    return shape


def broadcast_weight(d: Draw, name: str, shape: Shape, *, always: bool = False) -> None:
    if always or d.present(name):
        d.tensor(name, d.pins.shapes.get(name, d.choice(f"{name} shape", (shape, shape, shape[-1:], ()))), "share")


def certain_misses(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """At a probability of 0 for a class that has a share, the slope is infinite, or flat by a floor on the loss.

    Frameworks put that floor in different places. The widest is torch's, which keeps x(1 - x) above 1e-12 in the slope.
    """
    if options["eps"] or options.get("from_logits"):
        return {}
    x, target, smooth = tensors["x"], tensors["target"], options["label_smoothing"] > 0
    return {"x": (x * (1 - x) < 1e-12) & ((x != target) | smooth)}


def other_clippings(options: Options) -> list[Convention]:
    return other_reductions(options) + ([] if options.get("from_logits") else each("eps", 0.0, KERAS_EPS))


def predictions_and_labels(shapes: Shapes, options: Options) -> Domains:
    return {"target": LABELS} if options.get("from_logits") else {"x": PROBABILITY, "target": LABELS}


@declare(constant=("weight",), domains=predictions_and_labels, undefined=certain_misses, conventions=other_clippings)
def binary_cross_entropy(d: Draw) -> None:
    shape = pair(d)
    reduction(d)
    if d.option("eps", (KERAS_EPS,)) and d.narrowing == Narrowing():  # as Keras has it
        smoothing(d)
        return
    broadcast_weight(d, "weight", shape)
    d.option("label_smoothing", () if d.narrowing == Narrowing() else (0.1, 0.3))


@declare(constant=("weight", "pos_weight"), domains={"target": LABELS}, conventions=other_reductions)
def binary_cross_entropy_with_logits(d: Draw) -> None:
    shape = pair(d)
    if bare(d):
        d.option("label_smoothing", (0.0, 0.1, 0.3))
        return
    reduction(d)
    d.option("label_smoothing", (0.0, 0.0, 0.1))
    broadcast_weight(d, "weight", shape)
    if d.choice("one more weight", (False, True)) or d.narrowing != Narrowing():
        broadcast_weight(d, "pos_weight", shape)


@declare(constant=("weight", "pos_weight"), domains={"target": LABELS}, conventions=other_reductions)
def weighted_binary_cross_entropy(d: Draw) -> None:
    shape = pair(d)
    if bare(d):
        broadcast_weight(d, "pos_weight", shape, always=True)
        return
    reduction(d)
    broadcast_weight(d, "weight", shape)
    broadcast_weight(d, "pos_weight", shape)


def focal_domains(shapes: Shapes, options: Options) -> Domains:
    """Flux, which takes unclipped probabilities, has this loss only for hard labels. So those are the plain kind."""
    plain = {} if options["from_logits"] or options["eps"] else {"target": replace(LABELS, tame=BINARY.tame)}
    return {**predictions_and_labels(shapes, options), **plain}


@declare(domains=focal_domains, undefined=certain_misses, conventions=other_clippings)
def binary_focal_loss(d: Draw) -> None:
    pair(d)
    if not bare(d):
        reduction(d)
        smoothing(d)
    d.option("alpha", (0.25, 0.3, 0.9))
    d.option("gamma", (1.0, 0.0, 0.3, 3.0))
    if not d.option("from_logits", (False,)):
        d.option("eps", (KERAS_EPS, KERAS_EPS, KERAS_EPS, 0.0), required=d.narrowing.allows("eps"))
    as_in_flux(d, alpha=None, label_smoothing=0.0, from_logits=False, eps=0.0)
