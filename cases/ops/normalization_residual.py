"""A residual connection and the norm that follows it."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw, Shape

from .normalization import EPSILONS, other_epsilons


def _added(d: Draw) -> Shape:
    shape = d.shape("x", (2, 1, 2, 3, 3, 4), any_rank=True)
    d.option("eps", EPSILONS)
    d.tensor("x", shape)
    d.tensor("residual", shape)
    d.optional("weight", shape[-1:], "weight")
    return shape[-1:]


@declare(outputs=("y", "sum"), conventions=other_epsilons)
def add_layer_norm(d: Draw) -> None:
    d.optional("bias", _added(d), "bias")


@declare(outputs=("y", "sum"), conventions=other_epsilons)
def add_rms_norm(d: Draw) -> None:
    _added(d)
