"""What convolution and pooling declarations share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from layerdiff.reference.windows import per_axis, window_spans

from .draw import Draw, Shape, T


def uneven(rank: int, *values: T) -> list[tuple[T, ...]]:
    """Option values that differ between the spatial axes."""
    return [tuple(values[(start + axis) % len(values)] for axis in range(rank)) for start in range(len(values))]


def beyond_torch(d: Draw) -> bool:
    """Whether to draw what only other frameworks take. A user's kernel that has torch's arguments need not."""
    return d.narrowing.names is None


def images(
    d: Draw, rank: int, spans: Sequence[int], padding: Any, channels: int = 1, later: int = 0, name: str = "x"
) -> Shape:
    """The shape of an input that windows of these spans fit, with a multiple of `channels` channels."""
    pads = [0] * rank if padding == "valid" else spans if padding == "same" else per_axis("padding", padding, rank, 0)
    least = [max(span - 2 * pad, 1) for span, pad in zip(spans, pads, strict=True)]
    ranks = (rank + 2,) * 4 + (rank + 1,) * d.narrowing.unbatched
    shape = d.shape(name, ranks, longest=(1025, 513, *[5000] * rank), least=(1, *least), later=later)
    d.require(len(shape) > rank, f"{name} must have at least {rank + 1} axes")
    if name in d.pins.shapes:
        return shape
    return (*shape[: -rank - 1], shape[-rank - 1] * channels, *shape[-rank:])


def count_windows(shape: Shape, spans: Sequence[int], stride: Any, padding: Any) -> int:
    """How many windows one channel has. Where the padding is a name, an estimate."""
    rank = len(spans)
    pads = [span // 2 for span in spans] if isinstance(padding, str) else per_axis("padding", padding, rank, 0)
    axes = zip(shape[-rank:], spans, per_axis("stride", stride, rank), pads, strict=True)
    return math.prod(max(size + 2 * pad - span, 0) // step + 1 for size, span, step, pad in axes)


def afford_windows(d: Draw, shape: Shape, kernel: Shape, spans: Sequence[int], stride: Any, padding: Any) -> None:
    planes = max(math.prod(shape[: -len(kernel)]), 1)
    d.afford(planes * count_windows(shape, spans, stride, padding) * math.prod(kernel))


def spans_of(kernel: Shape, dilation: Any) -> list[int]:
    return window_spans(kernel, dilation)
