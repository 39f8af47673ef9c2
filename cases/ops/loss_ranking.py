"""Losses of lists of scores."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.domains import NON_NEGATIVE
from layerdiff.cases.declare.draw import Draw

from .reduction import other_reductions, reduction


@declare(constant=("weight", "mask"), logits=("x",), domains={"target": NON_NEGATIVE}, conventions=other_reductions)
def ranking_softmax_loss(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 3), least=(1,))
    reduction(d)
    d.tensor("x", shape)
    d.tensor("target", shape, "target")
    d.optional("weight", shape, "share")
    d.optional("mask", shape, "keep")
