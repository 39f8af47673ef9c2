"""Padding in MLX."""

from typing import Any

import mlx.core as mx

from ..binding import binding, require
from ..windows import pad_widths


@binding("pad_constant", api="mlx.core.pad", note="the widths start at the first axis")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return mx.pad(x, list(pad_widths(pad, x.ndim)), mode="constant", constant_values=value or 0)


@binding("pad_reflect", api="mlx.core.pad", note="the widths start at the first axis")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return mx.pad(x, list(pad_widths(pad, x.ndim)), mode="reflect")


@binding("pad_symmetric", api="mlx.core.pad", note="the widths start at the first axis")
def pad_symmetric(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return mx.pad(x, list(pad_widths(pad, x.ndim)), mode="symmetric")


@binding("pad_replicate", api="mlx.core.pad", note='the widths start at the first axis; the mode is "edge"')
def pad_replicate(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(min(pad) >= 0, "a width cannot be negative")
    return mx.pad(x, list(pad_widths(pad, x.ndim)), mode="edge")
