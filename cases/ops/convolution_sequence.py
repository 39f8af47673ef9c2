"""Convolutions over time."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import Draw

from .normalization import seldom
from .windows import beyond_torch


@declare(composite=True, conventions=lambda _: each("activation", "silu", None))
def causal_conv1d(d: Draw) -> None:
    """A user's kernel gets a filter for each channel, as state-space models have."""
    pinned = d.pins.shapes.get("weight")
    groups = d.choice("groups", (0, 1, 0, 2)) if beyond_torch(d) and not pinned else 0
    taps = pinned[-1] if pinned else d.choice("taps", (4, 2, 3, 1, 7))
    shape = d.shape("x", (3,), longest=(1025, 1025, 70000), least=(1, 1), later=bool(groups))
    d.require(len(shape) == 3, "x must have three axes")
    batch, channels, steps = shape
    filters = groups * d.size("weight", 0, longest=300, empty=False) if groups else channels
    own = pinned or ((filters, channels, taps) if groups else (channels, taps))
    channels *= 1 if "x" in d.pins.shapes else max(groups, 1)
    reach = d.option("dilation", (2, 3)) * (taps - 1)
    d.option("activation", ("silu",))
    d.afford(max(batch, 1) * steps * max(channels * taps, filters) // (1 if d.model else 2))
    d.tensor("x", (batch, channels, steps))
    d.tensor("weight", own, "weight")
    d.optional("bias", own[:1], "bias")
    if seldom(d, "initial_state"):
        d.tensor("initial_state", (batch, channels, reach))


@declare()
def conv_tbc(d: Draw) -> None:
    pad = d.option("pad", (1, 2, 3))
    taps = d.pinned("weight", 0) if "weight" in d.pins.shapes else d.choice("taps", (1, 3, 2, 4, 5))
    shape = d.shape("x", (3,), longest=(5000, 1025, 1025), later=1)
    d.require(len(shape) == 3 and shape[0] and shape[2], "x must have three axes, a step and a channel")
    steps, batch, channels = shape if "x" in d.pins.shapes else (max(shape[0], taps - 2 * pad), *shape[1:])
    filters = d.size("weight", 2, longest=300, empty=False)
    d.afford((steps + 2 * pad) * batch * max(channels * taps, filters))
    d.tensor("x", (steps, batch, channels))
    d.tensor("weight", (taps, channels, filters), "weight")
    d.tensor("bias", (filters,), "bias")
