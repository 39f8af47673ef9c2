"""Embeddings."""

from __future__ import annotations

import math

from .catalogue import declare
from .draw import Draw


@declare(
    rewrites=lambda options: () if options["max_norm"] is None else ("weight",),
    derivative_under={"padding_idx": None, "max_norm": None, "scale_grad_by_freq": False},
)
def embedding(d: Draw) -> None:
    shape = d.shape("x", range(4), later=2)
    rows, features = d.size("weight", 0, longest=5000, empty=False), d.size("weight", 1, longest=1025)
    padding = d.option("padding_idx", (0, rows - 1, -1, rows // 2))
    if d.option("max_norm", (1.0, 0.3)) is not None:
        d.option("norm_type", (1.0, 3.0))
    d.option("scale_grad_by_freq", (True,))
    d.afford(math.prod(shape) * features)
    d.tensor("x", shape, "index", choices=rows, special=None if padding is None else padding % max(rows, 1))
    d.tensor("weight", (rows, features))
