"""Padding as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from ..windows import pad_widths
from .graph import begins_then_ends, constant, node


@binding("pad_constant", api="ai.onnx.Pad")
def pad_constant(x: Any, *, pad: tuple[int, ...], value: float | None) -> Any:
    return node("Pad", x, begins_then_ends(pad_widths(pad, x.ndim)), None if value is None else constant(x, value))


@binding("pad_reflect", api="ai.onnx.Pad")
def pad_reflect(x: Any, *, pad: tuple[int, ...]) -> Any:
    widths = pad_widths(pad, x.ndim)
    fit = (max(pair) < n + min(*pair, 0) for pair, n in zip(widths, x.shape, strict=True) if max(pair) > 0)
    require(all(fit), "a width must be less than what cropping leaves of its axis")
    return node("Pad", x, begins_then_ends(widths), mode="reflect")


@binding("pad_replicate", api="ai.onnx.Pad", settings={"mode": "edge"})
@binding("pad_circular", api="ai.onnx.Pad", settings={"mode": "wrap"})
def pad_with_copies(x: Any, *, pad: tuple[int, ...], mode: str) -> Any:
    return node("Pad", x, begins_then_ends(pad_widths(pad, x.ndim)), mode=mode)
