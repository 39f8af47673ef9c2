"""Replay cases that passed in an earlier run. One that fails in any way, or is unsupported, is a regression."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.effort import QUICK_LOOK
from layerdiff.errors import UsageError
from layerdiff.examine.examination import Examination
from layerdiff.explain.diagnosis import diagnose
from layerdiff.explain.measure import measured
from layerdiff.explain.scene import Scene
from layerdiff.explain.triggering import with_trigger
from layerdiff.explain.witness import Place, new_finding, new_witness
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.trigger import Clause
from layerdiff.repro.load import load_case
from layerdiff.search.passed_cases import PassedCases
from layerdiff.search.state import MAX_DEATHS
from layerdiff.targets.subject import Subject

from .fault import Fault
from .recheck import as_loss


class _Broken(NamedTuple):
    case: str
    filled: FilledCase
    mismatch: Mismatch


@dataclass
class Replay:
    """On one subject. What passes again, and what does not, is entered in `passes`."""

    subject: Subject
    passes: PassedCases
    witnessed: Container[str] = ()  # the cases that have an entry
    erratic: Sequence[Clause] = ()  # the triggers of the known faults that come and go
    load: Callable[[str], FilledCase] = load_case
    screens: bool = False  # whether a case that any run may have passed on a screen is tried there first
    _verdicts: dict[str, Verdict] = field(default_factory=dict)
    _deaths: int = 0

    def regressions(self, cases: Iterable[str]) -> Iterator[tuple[Finding, Scene]]:
        """One witness for each symptom."""
        failures: defaultdict[Hashable, list[_Broken]] = defaultdict(list)
        for case in cases:
            with suppress(UsageError):  # a later release may have drawn it
                filled = self.load(case)
                for mismatch in self._mismatches(case, filled):
                    # A kernel that is gone takes all stages with it.
                    stage = "" if mismatch.symptom is Symptom.NO_LONGER_SUPPORTED else mismatch.stage
                    key = filled.op.dtype(filled.case), stage, mismatch.symptom
                    failures[key].append(_Broken(case, filled, mismatch))
        for alike in failures.values():
            alike.sort(key=self._rank)
            if found := next(filter(None, (self._confirmed(*failure, len(alike)) for failure in alike)), None):
                for failure in alike:
                    self.passes.replayed(found[0].dtype, failure.case, passed=False)
                yield found

    def _rank(self, failure: _Broken) -> tuple[bool, bool, bool, int, str]:
        """One that has been accepted stands for its like, so that to accept a regression ends it."""
        case, major = failure.filled.case, failure.mismatch.major
        return not major, failure.case not in self.witnessed, bool(case.derivative), case.size, failure.case

    def _mismatches(self, case: str, filled: FilledCase) -> tuple[Mismatch, ...]:
        dtype = filled.op.dtype(filled.case)
        if case not in self._verdicts:
            if deadline.is_late():
                return ()
            if self._deaths >= MAX_DEATHS:  # each costs a restart, and those so far stand for the rest
                self.passes.replayed(dtype, case, passed=False)
                return ()
            seen = Examination(
                self.subject.sampled(filled.case, QUICK_LOOK.real) if self.screens else self.subject, filled
            )
            self._deaths += seen.first.status in ("crashed", "hung")
            self._verdicts[case] = as_loss(filled, seen, seen.verdict(filled, "quick"))
            if self._verdicts[case].outcome == "agreed":
                self.passes.replayed(dtype, case, passed=True)
        return self._verdicts[case].mismatches

    def _confirmed(self, case: str, filled: FilledCase, wanted: Mismatch, count: int) -> tuple[Finding, Scene] | None:
        subject, seen = self.subject, Examination(self.subject, filled)
        if (mismatch := as_loss(filled, seen, seen.verdict(filled)).like(wanted)) is None:
            return None
        diagnosis, measure = diagnose(subject, filled, mismatch), measured(subject, filled, mismatch)
        place = Place(filled.op.dtype(filled.case), mismatch.stage, diagnosis.kind, mismatch.major)
        fault = Fault(place.dtype, place.stage, place.major, diagnosis.cause, measure)
        if fault.erratic and fault.facts(case).meet_any(self.erratic):
            return None  # a known fault that comes and goes may only have spared it before
        shown = new_witness(subject, filled, seen.first, mismatch, diagnosis, measure)
        shown = with_trigger(shown, subject, filled, mismatch, diagnosis)
        shown = replace(shown, case=case, regressed=True, count=count)
        found = new_finding(filled.op, subject, place, (shown,), count)
        return found, Scene(subject, filled, seen.first, mismatch, shown)
