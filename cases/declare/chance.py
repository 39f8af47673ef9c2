"""How a random layer's draw is read from its results, so that it can be judged as a plain function of that draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values

from .draw import Draw

QUANTILES = (0.03, 0.25, 0.5, 0.75, 0.97)
SIGMAS = 10  # a normal draw is further out once in 1e23


@dataclass(frozen=True)
class Seen:
    """What a target gave. With no backward pass, dy and dx are zeros."""

    x: Values
    y: Values
    dy: Values
    dx: Values
    options: Mapping[str, Any]
    precision: Precision
    result: Callable[[Values], Values]  # the reference's y for a draw
    others: tuple[Values, ...] = ()  # the outputs after y


@dataclass(frozen=True)
class Event:
    """Something that happens to each of several independent draws with a known probability.

    Which draws are counted must not depend on how they came out. Rounding can leave it in doubt for some.
    """

    name: str
    probability: float  # the mean over the draws
    surely: Values
    possibly: Values
    source: str  # `possibly`, as a script would work it out from the arrays x and y


@dataclass(frozen=True)
class Reading:
    noise: Values  # the draw that fits best, among those that the layer can make
    events: Sequence[Event] = ()


def seeded(d: Draw) -> None:
    d.option("seed", range(1, 64))


def training(d: Draw, by_default: bool) -> None:
    """Evaluation gets only a quarter of the cases, whatever the default."""
    if "training" not in d.options and d.narrowing.allows("training"):
        d.options["training"] = d.choice("training", (by_default, True, True, not by_default))


def resolved(values: Values, precision: Precision) -> Values:
    """Where a product with these values neither overflows nor underflows."""
    return (np.abs(values) > 64 * precision.tiny) & (np.abs(values) < precision.largest / 100)


def factor(seen: Seen, otherwise: float) -> Values:
    """The number that multiplied x, read from the output, or from the gradient where the output cannot show it."""
    by_output = np.isfinite(seen.y) & np.isfinite(seen.x) & (seen.x != 0)
    by_gradient = np.isfinite(seen.dx) & (seen.dy != 0)
    underflowed = np.minimum(np.abs(seen.x), np.abs(seen.y)) < seen.precision.tiny
    by_output &= ~(by_gradient & underflowed & (np.abs(seen.dy) > np.abs(seen.x)))
    read = np.where(by_output, seen.y / seen.x, np.where(by_gradient, seen.dx / seen.dy, otherwise))
    return np.where(np.isinf(seen.y) & np.isfinite(seen.x) & ~by_gradient, seen.y / seen.x, read)


def quantile_events(
    noise: Values, blur: Values | float, quantile: Callable[[float], float], source: str
) -> list[Event]:
    """That a draw, which is known to within `blur`, is below each of a few quantiles of its law."""
    limits = {share: quantile(share) for share in QUANTILES}
    return [
        Event(f"below {limit:.4g}", share, noise + blur < limit, noise - blur <= limit, f"{source} <= {limit!r}")
        for share, limit in limits.items()
    ]


def normal_reading(noise: Values, counted: Values, blur: Values, mean: float, std: float, source: str) -> Reading:
    events = quantile_events(noise[counted], blur[counted], NormalDist(mean, std).inv_cdf, source) if std else []
    return Reading(np.clip(noise, mean - SIGMAS * std, mean + SIGMAS * std), events)
