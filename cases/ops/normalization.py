"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Mapping

from layerdiff.cases.declare.catalogue import Convention, Options, declare, each
from layerdiff.cases.declare.draw import Draw, Shape

from .masks import keep_mask

EPSILONS = (1e-3, 1e-5, 1e-6, 0.1, 1e-8)


def other_epsilons(options: Options) -> list[Convention]:
    return each("eps", 1e-3, 1e-5, 1e-6, 1e-7, 2.0**-23, 1e-8, 1e-12, 0.0)


def seldom(d: Draw, name: str) -> bool:
    """Whether an optional tensor is given, for one that few frameworks take."""
    insisted = name in d.narrowing.present or name in d.pins.shapes
    return d.present(name) and (insisted or d.choice(f"{name} is kept", (False, True)))


def last_axis(shapes: Mapping[str, Shape], options: Options) -> Options:
    given = options["normalized_shape"]
    if options["axes"] is not None:
        return {}
    return {"normalized_shape": (given,) if isinstance(given, int) else given or shapes["x"][-1:]}


def _several(value: int | Shape | None) -> Shape:
    return () if value is None else (value,) if isinstance(value, int) else value


def trailing_norm(d: Draw) -> Shape:
    """Gives the shape of the weight."""
    tail = _several(d.options.get("normalized_shape"))
    if tail and "x" not in d.pins.shapes:
        shape = d.shape("x", range(3)) + tail
    else:
        least = max((max(axis + 1, -axis) for axis in _several(d.options.get("axes"))), default=1)
        shape = d.shape("x", range(least, max(least, 4) + 1), any_rank=True)
    rank, used = len(shape), d.extras("axes", "mask")
    others = [*range(rank - 1), *range(-rank, -1), *([(0, rank - 1), (0, 1), (-3, -2), (-3, -1)] if rank > 2 else ())]
    if axes := _several(d.extra("axes", () if tail else others, used)):
        d.require(all(-rank <= axis < rank for axis in axes), f"x has no axes {axes}")
        tail = tuple(shape[axis] for axis in sorted(axis % rank for axis in axes))
    else:
        tail = _several(d.option("normalized_shape", (shape[-1:], shape[-2:], shape[-2:], shape[-3:]))) or shape[-1:]
    d.option("eps", EPSILONS)
    d.tensor("x", shape, axis=axes[-1] if axes else -1)
    d.optional("weight", tail, "weight")
    if "mask" in used:
        d.tensor("mask", d.pins.shapes.get("mask") or d.choice("mask's shape", (shape, shape[-1:])), "keep")
    return tail


def channel_mask(d: Draw, shape: Shape) -> None:
    """Of positions, as padding is, or of single elements."""
    positions = (shape[0], 1, *shape[2:])
    keep_mask(d, "mask", positions, positions, shape)


@declare(constant=("mask",), conventions=other_epsilons, spelled_out=last_axis)
def layer_norm(d: Draw) -> None:
    d.optional("bias", trailing_norm(d), "bias")


@declare(constant=("mask",), conventions=other_epsilons, spelled_out=last_axis)
def rms_norm(d: Draw) -> None:
    trailing_norm(d)


@declare(
    outputs=("y", "running_mean", "running_var"),
    state=("running_mean", "running_var"),
    constant=("running_mean", "running_var", "mask"),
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
    channel_mask(d, shape)
