"""Convolutions."""

from __future__ import annotations

from .catalogue import declare
from .draw import Draw
from .windows import afford_windows, images, spans_of, uneven


def convolution(d: Draw, rank: int) -> None:
    stride = d.option("stride", (2, 3, *uneven(rank, 1, 2)))
    dilation = d.option("dilation", (2, 3, *uneven(rank, 1, 2)))
    padding = d.option("padding", (1, 2, *uneven(rank, 0, 1), 3, "valid", *["same"] * 3 * (stride == 1)))
    groups = d.option("groups", (2, 3))
    lengths = (1, 3, 2, 4, 5) + (7, 33) * (d.regime == "long")
    if "weight" in d.pins.shapes:
        kernel = tuple(d.pinned("weight", axis - rank) for axis in range(rank))
    else:
        kernel = tuple(d.choice(f"kernel axis {axis}", lengths) for axis in range(rank))
    spans = spans_of(kernel, dilation)
    shape = images(d, rank, spans, padding, channels=groups, later=1)
    filters = d.size("weight", 0, longest=300, empty=False) * (1 if "weight" in d.pins.shapes else groups)
    afford_windows(d, shape, kernel, spans, stride, padding)
    d.tensor("x", shape)
    d.tensor("weight", (filters, shape[-rank - 1] // groups, *kernel), "weight")
    d.optional("bias", (filters,), "bias")


@declare()
def conv2d(d: Draw) -> None:
    convolution(d, 2)
