"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Mapping

from layerdiff.cases.declare.catalogue import Convention, Options, declare, each
from layerdiff.cases.declare.draw import Draw, Shape

EPSILONS = (1e-3, 1e-5, 1e-6, 0.1, 1e-8)


def other_epsilons(options: Options) -> list[Convention]:
    return each("eps", 1e-3, 1e-5, 1e-6, 1e-7, 2.0**-23, 1e-8, 1e-12, 0.0)


def seldom(d: Draw, name: str) -> bool:
    """Whether an optional tensor is given, for one that few frameworks take."""
    insisted = name in d.narrowing.present or name in d.pins.shapes
    return d.present(name) and (insisted or d.choice(f"{name} is kept", (False, True)))


def last_axis(shapes: Mapping[str, Shape], options: Options) -> Options:
    given = options["normalized_shape"]
    return {"normalized_shape": (given,) if isinstance(given, int) else given or shapes["x"][-1:]}


def trailing_norm(d: Draw) -> Shape:
    tail = d.options.get("normalized_shape")
    if tail is not None and "x" not in d.pins.shapes:
        shape = d.shape("x", range(3)) + ((tail,) if isinstance(tail, int) else tail)
    else:
        shape = d.shape("x", range(1, 5), any_rank=True)
    tail = d.option("normalized_shape", (shape[-1:], shape[-2:], shape[-2:], shape[-3:])) or shape[-1:]
    tail = (tail,) if isinstance(tail, int) else tail
    d.option("eps", EPSILONS)
    d.tensor("x", shape)
    d.optional("weight", tail, "weight")
    return tail


@declare(conventions=other_epsilons, spelled_out=last_axis)
def layer_norm(d: Draw) -> None:
    d.optional("bias", trailing_norm(d), "bias")


@declare(conventions=other_epsilons, spelled_out=last_axis)
def rms_norm(d: Draw) -> None:
    trailing_norm(d)


@declare(
    outputs=("y", "running_mean", "running_var"),
    state=("running_mean", "running_var"),
    constant=("running_mean", "running_var"),
    conventions=lambda options: [
        *other_epsilons(options),
        Convention({"unbiased": False}, name="a biased running variance"),
        Convention({"momentum": 1 - options["momentum"]}, name="a momentum that weights the old value"),
    ],
)
def batch_norm(d: Draw) -> None:
    shape = d.shape("x", range(2, 6), any_rank=True)
    d.require(len(shape) >= 2, "x must have a batch and a channel axis")
    if d.option("training", (True,)):
        d.option("momentum", (0.3, 0.5, 1.0, 0.0))
        d.option("unbiased", (False,))
    d.option("eps", EPSILONS)
    d.tensor("x", shape, axis=0)
    d.tensor("running_mean", shape[1:2], "mean")
    d.tensor("running_var", shape[1:2], "variance")
    d.optional("weight", shape[1:2], "weight")
    d.optional("bias", shape[1:2], "bias")
