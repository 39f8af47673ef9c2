"""Padding in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import pad_widths


@binding("pad_constant", api="keras.ops.pad", note="the widths start at the first axis")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return keras.ops.pad(x, pad_widths(pad, x.ndim), mode="constant", constant_values=value)


@binding("pad_reflect", api="keras.ops.pad", note="the widths start at the first axis")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return keras.ops.pad(x, pad_widths(pad, x.ndim), mode="reflect")


@binding("pad_symmetric", api="keras.ops.pad", note="the widths start at the first axis")
def pad_symmetric(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return keras.ops.pad(x, pad_widths(pad, x.ndim), mode="symmetric")


@binding(
    "pad_replicate",
    api="keras.ops.pad",
    note='the widths start at the first axis; the mode is "edge"',
    backends=("jax",),
)
def pad_replicate(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return keras.ops.pad(x, pad_widths(pad, x.ndim), mode="edge")


@binding(
    "pad_circular",
    api="keras.ops.pad",
    note='the widths start at the first axis; the mode is "wrap" on jax and "circular" on torch',
    backends=("jax", "torch"),
)
def pad_circular(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    widths, mode = pad_widths(pad, x.ndim), "wrap" if keras.backend.backend() == "jax" else "circular"
    return keras.ops.pad(x, widths, mode=mode)
