"""Softmaxes that draw random numbers."""

from __future__ import annotations

import numpy as np

from layerdiff.cases.declare.catalogue import Item, Options, Tensors, declare
from layerdiff.cases.declare.chance import Event, Reading, Seen, seeded
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.softmax import softmax

from .softmax import along_an_axis


def read_gumbels(seen: Seen) -> Reading:
    """The output gives the noise up to a constant, which changes nothing. Its largest element is the sample."""
    dim, precision = seen.options["dim"], seen.precision
    if not seen.x.size:
        return Reading(seen.x)
    shares = np.fmax(seen.y, np.longdouble(precision.quantum) / 4)
    sample = np.take_along_axis(seen.x, shares.argmax(axis=dim, keepdims=True), dim)
    noise = seen.options["tau"] * np.log(shares) - (seen.x - sample)
    noise = np.where(np.isfinite(noise), np.where(seen.y > 0, noise, np.minimum(noise, 0)), 0)
    # A row counts if rounding its logits moves the chance of their favourite by less than the sampler's own steps.
    x, y = (np.moveaxis(values, dim, -1).reshape(-1, seen.x.shape[dim]) for values in (seen.x, seen.y))
    counted = (np.abs(x.max(axis=1)) < max(4, 1e-3 / precision.eps)) & np.isfinite(y).all(axis=1)
    x, y = x[counted], y[counted]
    if not len(x):
        return Reading(noise)
    tops = y == y.max(axis=1, keepdims=True)
    won = tops[np.arange(len(x)), x.argmax(axis=1)]
    chance = float(softmax(x)[0].max(axis=1).mean())
    source = f"y.argmax({dim}) == x.argmax({dim})"
    return Reading(noise, [Event("at the largest logit", chance, won & (tops.sum(axis=1) == 1), won, source)])


def hidden_sample(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A hard sample's gradient is that of a soft one, which the output does not show."""
    return {"x": np.array(options["hard"])}


@declare(logits=("x",), chance=read_gumbels, undefined=hidden_sample, derivative_under={"hard": False})
def gumbel_softmax(d: Draw) -> None:
    along_an_axis(d)
    d.option("tau", (0.3, 0.1, 2.0, 5.0))
    d.option("hard", (True,))
    seeded(d)
