"""The failures that one subject has shown, before any is diagnosed."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass, field

import numpy as np

from .diagnosis import PLAIN
from .judge import Judge
from .measure import corner, symptom
from .shrink import CLEARLY, Failure
from .verdict import Mismatch

DIAGNOSED = {True: 2, False: 1}  # major and minor failures of each sort that are probed
SMALL = 30  # the size of inputs at which nothing overflows or cancels yet, save in float16


@dataclass
class Evidence:
    """Failures, sorted by what can be seen without probing. The best few of each sort are kept, and the rest counted.

    Only the first failure of each symptom is confirmed at once. Every witness is confirmed in the end. A sort
    that an earlier job has reported is only counted.
    """

    best: defaultdict[tuple[Hashable, ...], list[Failure]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[Hashable] = field(default_factory=Counter)
    confirmed: dict[Hashable, Failure] = field(default_factory=dict)
    reported: set[Hashable] = field(default_factory=set)  # sorts
    repeats: Counter[Hashable] = field(default_factory=Counter)  # of those, by symptom

    def add(self, judge: Judge, failure: Failure, confirmed: bool) -> None:
        bucket = _bucket(judge, failure.mismatch)
        if bucket in self.reported:
            self.repeats[bucket[:2]] += 1
            return
        self.counts[bucket] += 1
        first, *rest = sorted([*self.best[bucket], failure], key=rank)
        # The one that is furthest off shows how far the fault reaches, or is another fault.
        rest.sort(key=lambda other: -other.mismatch.reach)
        self.best[bucket] = [first, *rest][: DIAGNOSED[failure.mismatch.major]]
        if confirmed:
            self.confirmed.setdefault((judge.op.dtype(judge.case), failure.mismatch.key), failure)

    def is_new(self, judge: Judge, mismatch: Mismatch) -> bool:
        bucket = _bucket(judge, mismatch)
        return bucket[:2] not in self.confirmed and bucket not in self.reported

    def close(self, settled: Container[Hashable]) -> None:
        """End a job. These symptoms have their findings."""
        self.reported.update(bucket for bucket in self.best if bucket[:2] in settled)
        for kept in (self.best, self.counts, self.confirmed):
            kept.clear()

    def drop_minors(self) -> None:
        for bucket in [bucket for bucket, failures in self.best.items() if not failures[0].mismatch.major]:
            del self.best[bucket]
        self.confirmed = {key: failure for key, failure in self.confirmed.items() if failure.mismatch.major}


def _bucket(judge: Judge, mismatch: Mismatch) -> tuple[Hashable, ...]:
    detail: Hashable = mismatch.major and corner(judge)
    if mismatch.symptom == "raised":
        detail = (judge.uniform, judge.case.empty, bool(judge.case.compute))
    elif mismatch.symptom == "digits":
        detail = mismatch.source
    elif mismatch.symptom not in PLAIN:
        got, want = float(mismatch.got), float(mismatch.want)
        finite = bool(np.isfinite(judge.expectation.sizes).all())
        close = abs(got - want) < 1e-5 * abs(want)
        detail = (judge.case.empty, judge.case.size > 500, finite, math.isnan(want), close)
        if mismatch.major:  # or a common fault would crowd out one on milder input
            small = bool(judge.expectation.sizes.max(initial=0) <= SMALL)
            detail = (detail, small, corner(judge))
    return judge.op.dtype(judge.case), mismatch.key, symptom(mismatch), detail, judge.case.way


def rank(failure: Failure) -> tuple[float, bool, int]:
    """Clear, of one dtype, and small: the best to start from."""
    return -min(failure.mismatch.excess, CLEARLY), len(failure.case.floats) > 1, failure.case.size
