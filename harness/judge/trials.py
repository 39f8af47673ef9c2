"""How many noisy trials a bound gets. More trials can only excuse a result, so a failure gets the most."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from .bounds import Tier

LADDER = (0, 1, 2, 4, 8, 16, 32, 128)

Rungs: TypeAlias = Sequence[tuple[Tier, int]]
# Most results pass on one of these, which are in order of cost.
CHEAP: Rungs = (("problem", 0), ("problem", 1), ("problem", 2), ("careful", 1), ("careful", 2))
# A whole batch takes the first few. Only the cases that those leave in doubt take the rest.
BATCH_FIRST: Rungs = CHEAP[:2]
BATCH_LATER: Rungs = (*CHEAP[3:], ("textbook", 1), ("textbook", 2))

# For each care: after so many trials, how far past its bound a failure must be for the trials to stop.
Care: TypeAlias = Literal["quick", "firm", "thorough"]

CLEAR: dict[Care, dict[int, float]] = {
    "quick": {2: 200.0, 4: 16.0, 8: 1.0},
    "firm": {8: 8.0, 16: 2.0, 32: 1.0},
    "thorough": {32: 1000.0},
}


def rungs(least: int, most: int) -> Sequence[int]:
    return LADDER[LADDER.index(least) : LADDER.index(most) + 1]


def climb(excess: Callable[[int], float], least: int, most: int, care: Care) -> int:
    """The number of trials after which the error over its bound is at most 1, or clearly too large."""
    for trials in rungs(least, most):
        if (worst := excess(trials)) <= 1 or worst > CLEAR[care].get(trials, math.inf):
            break
    return trials
