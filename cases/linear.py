"""Linear maps."""

from __future__ import annotations

import math

from .catalogue import declare
from .draw import Draw


@declare()
def linear(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), later=1)
    outputs = d.size("weight", 0, longest=5000)
    d.require(shape, "x must have an axis")
    if "weight" in d.pins.shapes and "x" not in d.pins.shapes:
        shape = (*shape[:-1], d.pinned("weight", -1))
    d.afford(math.prod(shape[:-1]) * outputs)
    d.tensor("x", shape)
    d.tensor("weight", (outputs, shape[-1]), "weight")
    d.optional("bias", (outputs,), "bias")
