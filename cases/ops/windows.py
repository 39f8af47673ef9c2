"""What convolution and pooling declarations share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from layerdiff.cases.declare.draw import Draw, Shape, T
from layerdiff.reference.windows import per_axis, window_spans


def uneven(rank: int, *values: T) -> list[tuple[T, ...]]:
    """Option values that differ between the spatial axes."""
    return [tuple(values[(start + axis) % len(values)] for axis in range(rank)) for start in range(len(values))]


def beyond_torch(d: Draw) -> bool:
    """Whether to draw what only other frameworks take. A user's kernel that has torch's arguments need not."""
    return d.narrowing.names is None


def crops(d: Draw, odds: int) -> bool:
    """Whether the padding is negative, which torch's windows do not take. Other padding is `odds` times as likely."""
    free = beyond_torch(d) and "padding" not in d.options
    return free and d.choice("negative padding", (*[False] * odds, True))


def negative_padding(d: Draw, rank: int) -> Any:
    return d.option("padding", (-1, -2, *(uneven(rank, -1, 0) if rank > 1 else ())), required=True)


def shape_of_rank(d: Draw, rank: int, longest: int | Sequence[int], least: Sequence[int]) -> Shape:
    """The shape of x, (N, C, *spatial), for an op that takes any number of spatial axes."""
    if d.regime != "high_rank" or rank <= 3:
        return d.shape("x", (rank + 2,), longest, least)
    floors = (1, 1, *least)[-rank - 2 :]
    return d.pins.shapes.get("x") or tuple(d.size("x", axis) + floor - 1 for axis, floor in enumerate(floors))


def images(
    d: Draw,
    rank: int,
    spans: Sequence[int],
    padding: Any,
    channels: int = 1,
    later: int = 0,
    name: str = "x",
    *,
    any_batch: bool = False,
    overhang: Sequence[int] = (),
) -> Shape:
    """The shape of an input that windows of these spans fit, with a multiple of `channels` channels.

    `overhang` is how far a window may reach past the padding.
    """
    pads = (
        [0] * rank if padding == "valid" else spans if padding == "same" else per_axis("padding", padding, rank, None)
    )
    axes = zip(spans, pads, overhang or [0] * rank, strict=True)
    least = [max(span - 2 * pad - beyond, 1) for span, pad, beyond in axes]
    ranks = (rank + 2,) * 4 + ((rank + 1,) if d.narrowing.unbatched else ())
    longest = (1025, 513, *[5000] * rank)
    if rank > 3:
        shape = shape_of_rank(d, rank, longest, (1, *least))
    else:
        shape = d.shape(name, ranks, longest, (1, *least), later, any_rank=any_batch and beyond_torch(d))
    d.require(len(shape) > rank, f"{name} must have at least {rank + 1} axes")
    if name in d.pins.shapes:
        return shape
    short = d.regime in ("small", "mixed") and any(length < span for length, span in zip(least, spans, strict=True))
    if short and d.choice("a window larger than the input", (False, False, True)):
        shape = (
            *shape[:-rank],
            *(n if n < span else own for n, span, own in zip(least, spans, shape[-rank:], strict=True)),
        )
    return (*shape[: -rank - 1], shape[-rank - 1] * channels, *shape[-rank:])


def count_windows(shape: Shape, spans: Sequence[int], stride: Any, padding: Any) -> int:
    """How many windows one channel has. Where the padding is a name, an estimate."""
    rank = len(spans)
    pads = [span // 2 for span in spans] if isinstance(padding, str) else per_axis("padding", padding, rank, None)
    axes = zip(shape[-rank:], spans, per_axis("stride", stride, rank), pads, strict=True)
    return math.prod(max(size + 2 * pad - span, 0) // step + 1 for size, span, step, pad in axes)


def afford_windows(d: Draw, shape: Shape, kernel: Shape, spans: Sequence[int], stride: Any, padding: Any) -> None:
    planes = max(math.prod(shape[: -len(kernel)]), 1)
    d.afford(planes * count_windows(shape, spans, stride, padding) * math.prod(kernel))


def spans_of(kernel: Shape, dilation: Any) -> list[int]:
    return window_spans(kernel, dilation)
