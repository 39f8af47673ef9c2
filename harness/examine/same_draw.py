"""A random layer that draws the same on every call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Call, Observation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import UNIT_SIZE
from layerdiff.judge.randomness import read_draw
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import FRESH_DRAWS, Subject

# Of the rarer outcome of an event. Two independent calls then agree on all of them less than once in e^48 times.
OUTCOMES = 48


def reseeded(call: Call) -> Call:
    return replace(call, options={**call.options, "seed": call.options["seed"] + 1})


def same_draw(subject: Subject, filled: FilledCase, first: Observation) -> Iterator[Mismatch]:
    """The call is made again with another seed, which a function that takes none never sees."""
    if FRESH_DRAWS in subject.unpromised:
        return
    reading = read_draw(filled.inputs, first)
    rarer = (min(event.surely.sum(), (~event.possibly).sum()) for event in (reading.events if reading else ()))
    # Large logits would decide a draw whatever the noise.
    if max(rarer, default=0) < OUTCOMES or not (filled.inputs.sizes <= UNIT_SIZE).all():
        return
    again = subject.run(reseeded(filled.call(subject.api)))
    if again.outputs and np.array_equal(first.outputs[0].values, again.outputs[0].values):
        got = f"all {first.outputs[0].values.size:,} elements are the same"
        yield Mismatch(
            Symptom.SAME_DRAW, "forward", filled.expectation.ordinary, got, "in a second call, with another seed", 0
        )
