"""Losses."""

from __future__ import annotations

from .catalogue import Convention, Options, declare, each
from .draw import Draw


def other_reductions(options: Options) -> list[Convention]:
    return each("reduction", "mean", "sum", "none")


def regression(d: Draw) -> None:
    shape = d.shape("x", range(5))
    d.option("reduction", ("none", "sum", "none"))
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


@declare(constant=("weight",), logits=("x",), conventions=other_reductions)
def sparse_softmax_cross_entropy(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 2, 1, 3, 4))
    axis = min(1, len(shape) - 1)
    d.require(shape and shape[axis], "x must have a class")
    d.option("reduction", ("none", "sum", "none"))
    d.option("label_smoothing", (0.1, 0.3, 1.0))
    ignored = d.option("ignore_index", (0, -1, shape[axis] - 1, 255))
    # Frameworks with no ignore_index can take the default, as long as no label has that value.
    asked = ignored != -100 or (
        d.narrowing.names is not None and "ignore_index" in {*d.narrowing.names, *d.pins.options}
    )
    d.tensor("x", shape, axis=axis)
    labels = shape[:axis] + shape[axis + 1 :]
    d.tensor("target", labels, "index", choices=shape[axis], special=ignored if asked else None)
    d.optional("weight", (shape[axis],), "share")
