"""Connectionist temporal classification."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Item, Options, Shapes, Tensors, declare
from layerdiff.cases.declare.domains import Domain, among, between
from layerdiff.cases.declare.draw import Draw, Narrowing
from layerdiff.cases.model.dtypes import Values
from layerdiff.cases.model.recipes import Recipe
from layerdiff.reference.ops import loss_ctc

from .loss import bare
from .reduction import other_reductions, reduction


def up_to(most: int) -> Domain:
    """Lengths: all full, most of them long, or any."""
    full, long, any_ = (Recipe("integers", (least, most)) for least in (most, (most + 1) // 2, 0))
    return Domain(long, lambda random, precision, shape: random.choice((full, long, long, any_)), between(0, most))


def labels(classes: int, blank: int) -> Domain:
    """Any class but the blank. A few at each end will do, and they make repeats common."""
    ends = sorted({*range(min(classes, 4)), *range(max(classes - 3, 0), classes)} - {blank})
    valid = between(0, classes - 1)
    return replace(among(*ends), holds=lambda values, precision: valid(values, precision) and blank not in values)


def sequences(shapes: Shapes, options: Options) -> Domains:
    frames, *batch, classes = shapes["x"]
    width = shapes["targets"][-1]
    lengths = up_to(width) if len(shapes["targets"]) == 2 else among(width // max(math.prod(batch), 1))
    return {"targets": labels(classes, options["blank"]), "input_lengths": up_to(frames), "target_lengths": lengths}


def too_few_frames(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """Where no path fits, frameworks give infinity or a large number that stands for it."""
    if options["zero_infinity"]:
        return {}
    lengths, blank = tensors["target_lengths"], options["blank"]
    rows = loss_ctc.padded_labels(tensors["targets"], lengths.ravel(), blank)
    repeats = ((rows[:, 1:] == rows[:, :-1]) & (rows[:, 1:] != blank)).sum(axis=1).reshape(lengths.shape)
    short = tensors["input_lengths"] < lengths + repeats
    return {0: short if options["reduction"] == "none" else short.any(), "x": short[..., None]}


def no_path(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """Masks can bar every path too. Such a loss has no gradient, not even in the frames after the sequence's end."""
    undefined, masked = too_few_frames(tensors, options), tensors["x"] < -0.99e9
    if masked.any():
        arguments = {**tensors, **options, "x": np.where(masked, -np.inf, tensors["x"]), "reduction": "none"}
        with np.errstate(all="ignore"):
            losses, _ = loss_ctc.ctc_loss(**arguments)
        barred = losses == np.inf
        undefined[0] = undefined.get(0, False) | (barred if options["reduction"] == "none" else barred.any())
        undefined["x"] = undefined.get("x", False) | ~np.isfinite(losses)[..., None]
    return undefined


@declare(logits=("x",), domains=sequences, undefined=no_path, conventions=other_reductions)
def ctc_loss(d: Draw) -> None:
    plain = bare(d)
    padded = plain or d.narrowing != Narrowing()
    fewest = max(2, d.options.get("blank", 0) + 1)
    shape = d.shape("x", (3,) if padded else (3, 3, 2), longest=(257, 257, 1025), least=(fewest,))
    d.require(len(shape) in (2, 3) and shape[0], "x must be (T, N, C) or (T, C), with at least one frame")
    frames, *batch, classes = shape
    if not plain:
        reduction(d)
        d.option("zero_infinity", (True,))
    d.option("blank", (classes - 1, classes // 2))
    width = d.choice("labels", [min(n, 40) for n in ((frames + 2) // 3, 1, (frames + 1) // 2, frames, 2)])
    in_rows = batch and (padded or d.choice("targets are padded", (True, False)))
    d.afford(frames * math.prod(batch) * (2 * width + 1))
    d.tensor("x", shape)
    targets = (*batch, width) if in_rows else (math.prod(batch) * width,)
    d.tensor("targets", d.pins.shapes.get("targets", targets), "index", choices=classes)
    d.tensor("input_lengths", batch, "index", choices=frames + 1)
    d.tensor("target_lengths", batch, "index", choices=width + 1)
