"""Normalisation of each example over some of its channels."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, declare
from layerdiff.cases.declare.draw import Draw, Role

from .normalization import EPSILONS, channel_mask, other_epsilons, seldom

STATISTICS: dict[str, Role] = {"running_mean": "mean", "running_var": "variance"}


@declare(
    constant=("mask",),
    conventions=lambda options: [
        *other_epsilons(options),
        Convention({"interleaved": not options["interleaved"]}, name="the other way of grouping channels"),
    ],
)
def group_norm(d: Draw) -> None:
    shape = d.shape("x", (3, 4, 2, 4, 5), any_rank=True)
    d.require(len(shape) >= 2, "x must have a batch and a channel axis")
    if "x" in d.pins.shapes:
        d.option("num_groups", [n for n in range(1, 33) if shape[1] % n == 0], required=True)
    else:
        shape = (shape[0], shape[1] * d.option("num_groups", (1, 2, 2, 3, 4), required=True), *shape[2:])
    d.option("eps", EPSILONS)
    d.option("interleaved", (False, True))
    d.tensor("x", shape)
    d.optional("weight", shape[1:2], "weight")
    d.optional("bias", shape[1:2], "bias")
    channel_mask(d, shape)


@declare(outputs=("y", *STATISTICS), state=(*STATISTICS,), constant=(*STATISTICS, "mask"), conventions=other_epsilons)
def instance_norm(d: Draw) -> None:
    shape = d.shape("x", range(3, 6))
    d.require(len(shape) >= 3, "x must have a batch axis, a channel axis and positions")
    d.option("eps", EPSILONS)
    d.tensor("x", shape)
    named = [name for name in STATISTICS if d.narrowing.allows(name)]
    insisted = [name for name in named if name in d.narrowing.present or name in d.pins.shapes]
    needed = d.options.get("use_input_stats") is False
    if named and (needed or seldom(d, (insisted or named)[0])):  # they come together
        if d.option("use_input_stats", (False,) if len(named) == 2 else ()):
            d.option("momentum", (0.3, 0.5, 1.0, 0.0))
        for name in named:
            d.tensor(name, shape[1:2], STATISTICS[name])
    d.optional("weight", shape[1:2], "weight")
    d.optional("bias", shape[1:2], "bias")
    channel_mask(d, shape)


@declare(
    conventions=lambda options: [
        Convention({"alpha": options["alpha"] * options["size"]}, name="an alpha that is not divided by the size")
    ]
)
def local_response_norm(d: Draw) -> None:
    d.tensor("x", d.shape("x", (4, 3, 4, 5), longest=12_000), axis=1)
    d.option("size", (1, 3, 5, 2, 3, 4, 11), required=True)
    d.option("alpha", (1.0, 0.3, 0.01))
    d.option("beta", (0.5, 1.0, 0.3))
    d.option("k", (2.0, 0.1))
