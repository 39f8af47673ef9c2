"""What a bug-report script asserts, whatever its language."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .adapters.call import Observation
from .cases.catalogue import Item
from .judge import Judge
from .randomness import read_draw, unlikely_event
from .verdict import Mismatch

Index = tuple[int, ...]


@dataclass(frozen=True)
class Claim:
    """That an element, or the total of tied ones, is within `allowed` of the right answers from `low` to `high`."""

    indices: tuple[Index, ...]
    want: float
    low: float
    high: float
    allowed: float | None  # None if any finite number will do
    reason: str


@dataclass(frozen=True)
class RateClaim:
    """That an event's share of the draws is within `allowed` of its probability."""

    name: str
    source: str  # in NumPy, from the arrays x and y
    want: float
    allowed: float


def largest(judge: Judge, item: Item) -> Index:
    answer = judge.expectation.answers[item]
    sizes = np.where(answer.free, -1, np.nan_to_num(np.abs(answer.want)))
    return tuple(map(int, np.unravel_index(np.argmax(sizes), sizes.shape)))


def element_claim(judge: Judge, item: Item, index: Index, mismatch: Mismatch | None) -> Claim:
    answer, symptom = judge.expectation.answers[item], mismatch.symptom if mismatch else ""
    with np.errstate(over="ignore"):
        want, low, high = (float(values[index]) for values in (answer.want, answer.low, answer.high))
        allowed = mismatch.allowed if mismatch else float(judge.bounds.at(item, "textbook", 8)[index])
    indices: tuple[Index, ...] = (index,)
    if mismatch and symptom == "total":
        groups = np.asarray(answer.groups)
        indices = tuple(map(tuple, np.argwhere(groups == groups[index]).tolist()))
        want = low = high = float(mismatch.want)
    rounded = None if symptom == "non-finite" else float(f"{allowed * 1.005:.3g}")
    reason = "what rounding explains" + " in a careful algorithm" * (symptom == "digits")
    reason += " on average over such elements" if symptom == "bias" else ""
    return Claim(indices, want, low, high, rounded, reason)


def rate_claim(judge: Judge, observation: Observation) -> RateClaim:
    reading = read_draw(judge.expectation, observation)
    found = reading and unlikely_event(reading, judge.bounds.precision)
    assert found
    event = found.event
    return RateClaim(event.name, event.source, event.probability, 0.9 * abs(found.share - event.probability))
