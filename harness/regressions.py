"""Replay cases that passed in an earlier run. One that fails in any way, or is unsupported, is a regression."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .diagnosis import diagnose
from .errors import UsageError
from .examination import Examination
from .findings import Place, finding, witness
from .hunt import MAX_DEATHS
from .judge import Judge
from .matching import Fault, covering
from .measure import measured
from .passes import Passes
from .recheck import as_loss
from .replay import load_case
from .reports.finding import Finding
from .scenes import Scene, keep
from .subject import Subject
from .verdict import Mismatch, Verdict


class _Failure(NamedTuple):
    case: str
    judge: Judge
    mismatch: Mismatch


@dataclass
class Replay:
    """On one subject. What passes again, and what does not, is entered in `passes`."""

    subject: Subject
    passes: Passes
    witnessed: Container[str] = ()  # the cases that have an entry
    known: Sequence[Fault] = ()
    until: float = math.inf
    load: Callable[[str], Judge] = load_case
    _verdicts: dict[str, Verdict] = field(default_factory=dict)
    _deaths: int = 0

    def regressions(self, cases: Iterable[str]) -> Iterator[Finding]:
        """One witness for each symptom."""
        failures: defaultdict[Hashable, list[_Failure]] = defaultdict(list)
        for case in cases:
            with suppress(UsageError):  # a later release may have drawn it
                judge = self.load(case)
                for mismatch in self._mismatches(case, judge):
                    stage = "" if mismatch.symptom == "lost" else mismatch.stage  # a kernel takes all stages with it
                    key = judge.op.dtype(judge.case), stage, mismatch.symptom
                    failures[key].append(_Failure(case, judge, mismatch))
        for alike in failures.values():
            alike.sort(key=self._rank)
            if found := next(filter(None, (self._confirmed(*failure, len(alike)) for failure in alike)), None):
                lost = self.passes.lost[found.dtype]
                lost += [failure.case for failure in alike if failure.case not in lost]
                yield found

    def _rank(self, failure: _Failure) -> tuple[bool, bool, bool, int, str]:
        """One that has been accepted stands for its like, so that to accept a regression ends it."""
        case, major = failure.judge.case, failure.mismatch.major
        return not major, failure.case not in self.witnessed, bool(case.derivative), case.size, failure.case

    def _mismatches(self, case: str, judge: Judge) -> tuple[Mismatch, ...]:
        dtype = judge.op.dtype(judge.case)
        if case not in self._verdicts:
            if time.monotonic() >= self.until:
                return ()
            if self._deaths >= MAX_DEATHS:  # each costs a restart, and those so far stand for the rest
                self.passes.lost[dtype].append(case)
                return ()
            seen = Examination(self.subject, judge)
            self._deaths += seen.first.status in ("crashed", "hung")
            self._verdicts[case] = as_loss(judge, seen, seen.verdict(judge, "quick"))
            if self._verdicts[case].outcome == "agreed":
                self.passes.again[dtype].append(case)
        return self._verdicts[case].mismatches

    def _confirmed(self, case: str, judge: Judge, wanted: Mismatch, count: int) -> Finding | None:
        subject, seen = self.subject, Examination(self.subject, judge)
        if (mismatch := as_loss(judge, seen, seen.verdict(judge)).like(wanted)) is None:
            return None
        diagnosis, measure = diagnose(subject, judge, mismatch), measured(subject, judge, mismatch)
        place = Place(judge.op.dtype(judge.case), mismatch.stage, diagnosis.kind, mismatch.major)
        fault = Fault(place.dtype, place.stage, place.major, diagnosis.cause, measure)
        if covering((old for old in self.known if old.cause == fault.cause == "not repeatable"), fault):
            return None  # a known fault that comes and goes may only have spared it before
        shown = replace(witness(subject, judge, seen.first, mismatch, diagnosis, measure), case=case, regressed=True)
        keep(Scene(subject, judge, seen.first, mismatch, shown))
        return finding(judge.op, subject, place, (shown,), count)
