"""Where a model's backward pass starts."""

from __future__ import annotations

import numpy as np

from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import BFLOAT, Values, round_to


def loss_of(trace: Trace) -> int | None:
    """The first output that is one float, such as the `loss` of a model that was given labels."""
    return next((n for n in trace.outputs.values() if trace.values[n].is_float and not trace.values[n].shape), None)


def starting_cotangents(trace: Trace) -> dict[int, Values]:
    """1 for a loss. Without one, each float output gets seeded noise of norm 1, about what a mean loss would send."""
    if (loss := loss_of(trace)) is not None:
        return {loss: np.ones((), np.float32)}
    random, found = np.random.default_rng(0), {}
    for number in trace.outputs.values():
        if (value := trace.values[number]).is_float and value.size:
            noise = random.standard_normal(value.shape, np.float32) / np.sqrt(value.size, dtype=np.float32)
            found[number] = round_to(noise, BFLOAT.name)  # so that runs in different dtypes start from the same
    return found
