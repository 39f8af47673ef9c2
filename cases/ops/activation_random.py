"""Activations that draw random numbers."""

from __future__ import annotations

import numpy as np

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.chance import Reading, Seen, factor, quantile_events, resolved, seeded, training
from layerdiff.cases.declare.draw import Draw


def read_slopes(seen: Seen) -> Reading:
    lower, upper = seen.options["lower"], seen.options["upper"]
    slopes = factor(seen, lower)
    counted = slopes[(seen.x < 0) & resolved(seen.x, seen.precision)]
    blur = 4 * seen.precision.eps * max(abs(lower), abs(upper))
    events = quantile_events(counted, blur, lambda share: lower + share * (upper - lower), "(y / x)[x < 0]")
    return Reading(np.clip(slopes, lower, upper), events if lower < upper else [])


@declare(kinks=(0,), chance=read_slopes)
def rrelu(d: Draw) -> None:
    d.tensor("x", d.shape("x", range(5), any_rank=True))
    d.option("lower", (0.1, 0.0, 0.3))
    d.option("upper", (0.3, 0.9, 0.5))
    training(d, by_default=False)
    seeded(d)
