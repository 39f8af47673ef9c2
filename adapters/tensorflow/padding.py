"""Padding in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import pad_widths, widths_fit


@binding("pad_constant", api="tf.pad", note="the widths start at the first axis")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return tf.pad(x, pad_widths(pad, x.ndim), mode="CONSTANT", constant_values=value or 0)


@binding("pad_reflect", api="tf.pad", note="the widths start at the first axis")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    widths = pad_widths(pad, x.ndim)
    require(widths_fit(widths, x.shape, spare=1) and all(x.shape), "a width must be less than the length of its axis")
    return tf.pad(x, widths, mode="REFLECT")


@binding("pad_symmetric", api="tf.pad", note="the widths start at the first axis")
def pad_symmetric(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    widths = pad_widths(pad, x.ndim)
    require(widths_fit(widths, x.shape, spare=0), "a width must be at most the length of its axis")
    return tf.pad(x, widths, mode="SYMMETRIC")
