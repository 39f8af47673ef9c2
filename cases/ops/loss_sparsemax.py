"""Sparsemax losses."""

from __future__ import annotations

import math
from functools import partial

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw

from .loss import bare, class_targets, scores
from .loss_categorical import impossible_targets
from .reduction import other_reductions, reduction


@declare(points=lambda _: (-1, 1), conventions=other_reductions)
def sparsemax_loss(d: Draw) -> None:
    shape = d.shape("x", range(5), any_rank=True)
    bare(d, 2)
    reduction(d)
    d.tensor("x", shape)
    d.tensor("target", shape, "index", choices=2)


@declare(logits=("x",), undefined=partial(impossible_targets, -math.inf), conventions=other_reductions)
def multiclass_sparsemax_loss(d: Draw) -> None:
    class_targets(d, scores(d)[0])
    bare(d, 2)
    reduction(d)
