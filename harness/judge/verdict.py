"""What the judge says of one case on one subject."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from layerdiff.adapters.call import Stage
from layerdiff.cases.declare.catalogue import Item
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.measure import exception_symptom, numeric_symptom, scaled_error

from .symptoms import Sign, Symptom

Outcome: TypeAlias = Literal["agreed", "failed", "inconclusive", "unsupported"]
CLEARLY = 4.0  # a shrunk case stays this far past its bound, if the original was: a borderline case convinces nobody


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
    source: str = ""  # in words, what it was compared with beside the reference: a probe, a trade or other cases
    reach: float = 0.0  # the largest |got - want| / max(|want|, 1) among all the finite elements that are wrong
    twin: Cause | None = None  # what sets apart the twin that it was compared with
    behind: tuple[Mismatch, ...] = ()  # the other results that are wrong in the same way, but by less
    alone: bool = False  # whether only this very result counts as the same fault, on other cases too

    def singled_out(self) -> Mismatch:
        return replace(self, behind=(), alone=True)

    @property
    def key(self) -> tuple[Symptom, Stage, bool]:
        return self.symptom, self.stage, self.major

    @property
    def weighty(self) -> bool:
        """Whether ordinary programs can meet it, so that it is worth a full shrinking and a trigger."""
        return self.major or self.symptom is Symptom.LIMITED


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    mismatches: tuple[Mismatch, ...] = ()
    reason: str = ""  # why it is unsupported
    closeness: float = 0.0  # the largest share of the widest bound that a passing result has needed

    def plus(self, found: Sequence[Mismatch]) -> Verdict:
        """With these mismatches too, of which the first of each key counts."""
        distinct = {mismatch.key: mismatch for mismatch in reversed((*self.mismatches, *found))}
        return Verdict("failed", tuple(distinct.values())[::-1]) if found else self

    @property
    def faults(self) -> tuple[Mismatch, ...]:
        """Those that are more than digits which the textbook formula loses too."""
        return tuple(mismatch for mismatch in self.mismatches if mismatch.symptom is not Symptom.LOST_DIGITS)

    @property
    def major(self) -> bool:
        return any(mismatch.major for mismatch in self.mismatches)

    def like(self, other: Mismatch) -> Mismatch | None:
        return next((mismatch for mismatch in self.rivals(other) if mismatch.key == other.key), None)

    def rivals(self, other: Mismatch) -> Sequence[Mismatch]:
        """Those that could be the same fault as this mismatch of another case."""
        if not other.alone:
            return self.mismatches
        each = (one for worst in self.mismatches for one in (worst, *worst.behind))
        return [one.singled_out() for one in each if one.item == other.item]


def stored_symptom(mismatch: Mismatch) -> str:
    """As a `Measure` has it."""
    if mismatch.symptom in (Symptom.RAISED, Symptom.LIMITED):
        return exception_symptom(str(mismatch.got), mismatch.weighty)
    if mismatch.symptom.has(Sign.NUMERIC):
        return numeric_symptom(float(mismatch.got), float(mismatch.want))
    words = mismatch.symptom.about.stored
    return f"{words}: {mismatch.got}" if mismatch.symptom is Symptom.WRONG_DTYPE and mismatch.major else words


def reach_of(mismatch: Mismatch) -> float:
    """The largest error of any element, up to 1."""
    off = scaled_error(mismatch.got, mismatch.want)
    return 1.0 if off is None else min(max(off, float(f"{mismatch.reach:.1e}")), 1.0)
