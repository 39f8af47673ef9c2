"""Turning an image."""

from __future__ import annotations

import math

from layerdiff.cases.declare.catalogue import Convention, declare, each
from layerdiff.cases.declare.draw import Draw


@declare(
    conventions=lambda options: [
        Convention({"angle": -options["angle"]}, name="a clockwise turn"),
        Convention({"angle": math.radians(options["angle"])}, name="an angle in degrees"),
        *each("mode", "nearest", "bilinear"),
    ]
)
def rotate_image(d: Draw) -> None:
    shape = d.shape("x", (4,), (1025, 513, 1025, 1025), (1, 1))
    d.option("angle", (0.3, math.pi / 2, -1.0, 0.0, math.pi, 2.5, 0.01), required=True)
    d.option("mode", ("nearest",))
    d.afford(4 * math.prod(shape))
    d.tensor("x", shape)
