"""The failures that one subject has shown, before any is diagnosed."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field

import numpy as np

from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.ways import kind_of
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import CLEARLY, Mismatch, stored_symptom

from .diagnosis import Diagnosis
from .measure import corner

DIAGNOSED = {True: 2, False: 1}  # major and minor failures of each sort that are probed
SPARE = 24  # further ones that are held against the triggers of those
SMALL = 30  # the size of inputs at which nothing overflows or cancels yet, save in float16


@dataclass(frozen=True)
class Failure:
    case: Case
    signature: Signature | None  # None for a case that came from an id
    mismatch: Mismatch
    seen: Examination
    at_onset: bool = False  # whether the size at which it starts has been looked for
    diagnosis: Diagnosis | None = None  # if it has had one while it waited


@dataclass
class Failures:
    """Failures, sorted by what can be seen without probing. The best few of each sort are kept, and the rest counted.

    Only the first failure of each symptom is confirmed at once. Every witness is confirmed in the end. A sort
    that an earlier job has reported is only counted. `apart` sorts them by the triggers that are known so far.
    """

    apart: Callable[[Case, Mismatch], Hashable] = lambda case, mismatch: None
    spare: defaultdict[tuple[Hashable, ...], list[Failure]] = field(default_factory=lambda: defaultdict(list))
    best: defaultdict[tuple[Hashable, ...], list[Failure]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[Hashable] = field(default_factory=Counter)
    confirmed: dict[Hashable, Failure] = field(default_factory=dict)
    reported: set[Hashable] = field(default_factory=set)  # sorts
    repeats: Counter[Hashable] = field(default_factory=Counter)  # of those, by symptom

    def is_sure(self, failure: Failure) -> bool:
        """Whether it was confirmed when it was found."""
        return any(failure is other for other in self.confirmed.values())

    def add(self, filled: FilledCase, failure: Failure, confirmed: bool) -> None:
        bucket = self._sort(filled, failure.mismatch)
        if bucket in self.reported:
            self.repeats[bucket[:2]] += 1
            return
        self.counts[bucket] += 1
        first, *rest = sorted([*self.best[bucket], failure], key=rank)
        # The one that is furthest off shows how far the fault reaches, or is another fault.
        rest.sort(key=lambda other: -other.mismatch.reach)
        self.best[bucket] = [first, *rest][: DIAGNOSED[failure.mismatch.major]]
        if failure.mismatch.weighty and failure.case.size < LARGE and len(self.spare[bucket]) < SPARE:
            self.spare[bucket].append(failure)
        if confirmed:
            self.confirmed.setdefault((filled.op.dtype(filled.case), failure.mismatch.key), failure)

    def diagnosed(self, bucket: tuple[Hashable, ...]) -> list[Failure]:
        """The confirmed one with this sort's symptom, if it needs no further call."""
        return [one for one in [self.confirmed.get(bucket[:2])] if one and one.diagnosis]

    def is_new(self, filled: FilledCase, mismatch: Mismatch) -> bool:
        bucket = self._sort(filled, mismatch)
        return bucket[:2] not in self.confirmed and bucket not in self.reported

    def _sort(self, filled: FilledCase, mismatch: Mismatch) -> tuple[Hashable, ...]:
        return *_bucket(filled, mismatch), self.apart(filled.case, mismatch)

    def close(self, settled: Container[Hashable]) -> None:
        """End a job. These symptoms have their findings."""
        self.reported.update(bucket for bucket in self.best if bucket[:2] in settled)
        for kept in (self.best, self.spare, self.counts, self.confirmed):
            kept.clear()

    def take_weighty(self) -> Failures:
        """Move them out, so that they can be reported before the rest."""
        own = Failures(self.apart, reported=self.reported, repeats=self.repeats)
        for bucket in [bucket for bucket, kept in self.best.items() if kept[0].mismatch.weighty]:
            own.best[bucket], own.counts[bucket] = self.best.pop(bucket), self.counts.pop(bucket)
            own.spare[bucket] = self.spare.pop(bucket, [])
        for key in [key for key, failure in self.confirmed.items() if failure.mismatch.weighty]:
            own.confirmed[key] = self.confirmed.pop(key)
        return own

    def drop_minors(self) -> None:
        for bucket in [bucket for bucket, failures in self.best.items() if not failures[0].mismatch.major]:
            del self.best[bucket]
        self.confirmed = {key: failure for key, failure in self.confirmed.items() if failure.mismatch.major}


def _bucket(filled: FilledCase, mismatch: Mismatch) -> tuple[Hashable, ...]:
    detail: Hashable = mismatch.major and corner(filled)
    if mismatch.symptom in (Symptom.RAISED, Symptom.LIMITED):
        detail = (filled.uniform, filled.case.empty, bool(filled.case.compute))
    elif mismatch.symptom is Symptom.LOST_DIGITS:
        detail = mismatch.source
    elif mismatch.symptom.has(Sign.UNEXPLAINED):
        got, want = float(mismatch.got), float(mismatch.want)
        finite = bool(np.isfinite(filled.inputs.sizes).all())
        close = abs(got - want) < 1e-5 * abs(want)
        detail = (filled.case.empty, filled.case.size > 500, finite, math.isnan(want), close)
        if mismatch.major:  # or a common fault would crowd out one on milder input
            small = bool(filled.inputs.sizes.max(initial=0) <= SMALL)
            detail = (detail, small, corner(filled))
    return filled.op.dtype(filled.case), mismatch.key, stored_symptom(mismatch), detail, kind_of(filled.case.way)


def rank(failure: Failure) -> tuple[float, bool, int]:
    """Clear, of one dtype, and small: the best to start from."""
    return -min(failure.mismatch.excess, CLEARLY), len(failure.case.floats) > 1, failure.case.size
