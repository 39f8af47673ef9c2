"""Padding in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import pad_widths, widths_fit, wraps_once


@binding("pad_constant", api="torch.nn.functional.pad")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    return F.pad(x, pad, mode="constant", value=value)


@binding("pad_reflect", api="torch.nn.functional.pad")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(len(pad) <= 6 and x.ndim - len(pad) // 2 in (1, 2), "it pads up to three axes, after one or two others")
    require(widths_fit(pad_widths(pad, x.ndim), x.shape, spare=1), "a width must be less than the length of its axis")
    return F.pad(x, pad, mode="reflect", value=None)


@binding("pad_replicate", api="torch.nn.functional.pad")
def pad_replicate(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(len(pad) <= 6 and x.ndim - len(pad) // 2 in (1, 2), "it pads up to three axes, after one or two others")
    return F.pad(x, pad, mode="replicate", value=None)


@binding("pad_circular", api="torch.nn.functional.pad")
def pad_circular(x: Any, *, pad: tuple[int, ...]) -> Any:
    require(len(pad) <= 6 and x.ndim - len(pad) // 2 in (1, 2), "it pads up to three axes, after one or two others")
    require(wraps_once(pad_widths(pad, x.ndim), x.shape), "a width must be at most the length of its axis")
    return F.pad(x, pad, mode="circular", value=None)
