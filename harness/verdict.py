"""What the judge says of one case on one subject."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .adapters.call import Stage
from .cases.catalogue import Item

Outcome: TypeAlias = Literal["agreed", "failed", "inconclusive", "unsupported"]
Symptom: TypeAlias = Literal[
    "raised",
    "crashed",
    "hung",
    "lost",  # unsupported, though it passed in an earlier run
    "changed",  # an input was written to
    "unrepeatable",
    "dtype",
    "truncated",  # integer input gave integers, where the answer has fractions
    "shape",
    "missing",  # no gradient, where the true one is not zero
    "non-finite",  # NaN or inf, where the answer is a number
    "special",  # the answer is NaN or inf, and the result is something else
    "number",  # beyond both bounds
    "total",  # tied elements' gradients do not add up
    "rate",  # a random layer's draws do not follow their law
    "same draw",  # a random layer draws the same on another call
    "bias",  # each element is within its bound, but their mean is off
    "digits",  # lost by a standard algorithm, though a careful one keeps them
    "vanished",  # all zeros, in place of so many subnormals that their total counts
    "narrowed",  # float64 is lost under the framework's default settings, which a target overrules
    "inferred",  # a probe infers another dtype or shape than runs
    "uninferred",  # a probe fails on a call that runs
    "unknown",  # a probe leaves a length open
    "overinferred",  # a probe accepts a call that is refused
    "weak",
    "retraced",
    "state",  # comes out in another dtype than it went in
    "misplaced",
    "refuses",  # what its twin, in another mode or place, takes
    "accepts",  # what its twin does not
    "unlike",  # another dtype than its twin gives
    "disagrees",  # right, where its eager twin is wrong
]


@dataclass(frozen=True)
class Mismatch:
    symptom: Symptom
    stage: Stage
    major: bool
    got: float | str
    want: float | str
    item: Item | None = None
    index: tuple[int, ...] = ()
    allowed: float = 0.0
    excess: float = np.inf  # the error over what is allowed
    source: str = ""  # what it was compared with, if not the reference: a probe, a twin by its cause, or a trade
    reach: float = 0.0  # the largest |got - want| / max(|want|, 1) among all the finite elements that are wrong

    @property
    def key(self) -> tuple[Symptom, Stage, bool]:
        return self.symptom, self.stage, self.major


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    mismatches: tuple[Mismatch, ...] = ()
    reason: str = ""  # why it is unsupported

    def plus(self, found: Sequence[Mismatch]) -> Verdict:
        """With these mismatches too, of which the first of each key counts."""
        distinct = {mismatch.key: mismatch for mismatch in reversed((*self.mismatches, *found))}
        return Verdict("failed", tuple(distinct.values())[::-1]) if found else self

    def like(self, other: Mismatch) -> Mismatch | None:
        return next((mismatch for mismatch in self.mismatches if mismatch.key == other.key), None)
