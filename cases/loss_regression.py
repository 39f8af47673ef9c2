"""Regression losses."""

from __future__ import annotations

from .catalogue import declare
from .draw import Draw
from .reduction import other_reductions, reduction


def regression(d: Draw) -> None:
    shape = d.shape("x", range(5))
    reduction(d)
    d.tensor("x", shape)
    d.tensor("target", shape, "target")
    d.optional("weight", shape, "share")


@declare(constant=("weight",), conventions=other_reductions)
def mse_loss(d: Draw) -> None:
    regression(d)


@declare(
    constant=("weight",),
    points=lambda options: (options["delta"], -options["delta"]),
    conventions=other_reductions,
)
def huber_loss(d: Draw) -> None:
    regression(d)
    d.option("delta", (0.3, 0.1, 2.0, 5.0))
