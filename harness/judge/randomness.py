"""Random layers: the draw that an observation shows, and whether such draws can be chance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.chance import Event, Reading, Seen
from layerdiff.cases.model.dtypes import Precision, Values

from .inputs import Inputs

FALSE_ALARM = 1e-13  # for each side of each event, of which a case has at most five


@dataclass(frozen=True)
class Unlikely:
    event: Event
    share: float

    @property
    def got(self) -> str:
        return f"{self.share:.1%} of {self.event.surely.size:,} {self.event.name}"


def read_draw(inputs: Inputs, observation: Observation) -> Reading | None:
    """None if the case is not random, or the observation has no output to read."""
    x = inputs.tensors.get("x", np.empty(0))
    if not (inputs.op.chance and inputs.op.draws(inputs.options) and observation.outputs):
        return None
    y, gradient = observation.outputs[0].values, observation.gradients.get("x")
    others = tuple(output.values for output in observation.outputs[1:])
    if y.shape != x.shape and not inputs.op.positions:  # a layer that gives its draw as indices may have any shape
        return None
    dy = dx = np.zeros_like(x)
    if inputs.case.differentiate and gradient and gradient.values.shape == x.shape and inputs.cotangents[0] is not None:
        dy, dx = inputs.cotangents[0], gradient.values.astype(x.dtype)

    def result(noise: Values) -> Values:
        return np.asarray(inputs.op.definition.function(**inputs.tensors, **inputs.options, noise=noise)[0])

    with np.errstate(all="ignore"):
        return inputs.op.chance(Seen(x, y.astype(x.dtype), dy, dx, inputs.options, inputs.precision, result, others))


def unlikely_event(reading: Reading, precision: Precision) -> Unlikely | None:
    """An event that happened too often or too seldom. A sampler in the dtype may be two of its steps off."""
    for event in reading.events:
        if count := event.surely.size:
            least, most = float(event.surely.mean()), float(event.possibly.mean())
            high, low = event.probability + 2 * precision.eps, event.probability - 2 * precision.eps
            if least > high and _rare(least, high, count):
                return Unlikely(event, least)
            if most < low and _rare(most, low, count):
                return Unlikely(event, most)
    return None


def _rare(share: float, probability: float, count: int) -> bool:
    """Chernoff's bound, exp(-n · KL), which holds for independent draws whose probabilities have this mean."""
    pairs = ((share, probability), (1 - share, 1 - probability))
    return bool(count * sum(a * np.log(a / b) for a, b in pairs if a) > -np.log(FALSE_ALARM))
