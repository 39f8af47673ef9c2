"""Padding in jax."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from ..binding import binding, require
from ..windows import pad_widths


@binding("pad_constant", api="jax.numpy.pad", note="the widths start at the first axis")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return jnp.pad(x, pad_widths(pad, x.ndim), mode="constant", constant_values=value or 0)


@binding("pad_constant", api="jax.lax.pad", note="the widths start at the first axis")
def lax_pad(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    return lax.pad(x, jnp.full((), value or 0, x.dtype), [(*ends, 0) for ends in pad_widths(pad, x.ndim)])


@binding("pad_reflect", api="jax.numpy.pad", note="the widths start at the first axis")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return jnp.pad(x, pad_widths(pad, x.ndim), mode="reflect")


@binding("pad_symmetric", api="jax.numpy.pad", note="the widths start at the first axis")
def pad_symmetric(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return jnp.pad(x, pad_widths(pad, x.ndim), mode="symmetric")


@binding("pad_replicate", api="jax.numpy.pad", note='the widths start at the first axis; the mode is "edge"')
def pad_replicate(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return jnp.pad(x, pad_widths(pad, x.ndim), mode="edge")


@binding("pad_circular", api="jax.numpy.pad", note='the widths start at the first axis; the mode is "wrap"')
def pad_circular(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return jnp.pad(x, pad_widths(pad, x.ndim), mode="wrap")
