"""Findings for major failures that still wait to be explained, so that a run which ends first has lost none."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from layerdiff import deadline
from layerdiff.cases.declare.catalogue import Op
from layerdiff.explain.diagnosis import Diagnosis, diagnose, unprobed
from layerdiff.explain.failures import Failure, Failures
from layerdiff.explain.measure import corner
from layerdiff.explain.screen import for_real, on_bench
from layerdiff.explain.triggering import awaiting_probes
from layerdiff.explain.witness import Place, new_finding, new_witness
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.trials import CLEAR
from layerdiff.judge.verdict import reach_of, stored_symptom
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.measure import NUMERIC, Measure, scaled_error
from layerdiff.targets.subject import Subject


class Provisional:
    """Of one subject and op. Each is confirmed and diagnosed as any witness is, but is neither shrunk nor probed."""

    def __init__(self, op: Op, subject: Subject) -> None:
        self._op, self._subject = op, subject
        self._made: dict[Hashable, Finding | None] = {}

    def of(self, failures: Failures) -> list[Finding]:
        waiting = [key for key, failure in failures.confirmed.items() if failure.mismatch.weighty]
        for key in (key for key in waiting if key not in self._made):
            self._made[key] = deadline.attempt(self._finding, failures, key)
        return [finding for key in waiting if (finding := self._made[key])]

    def _finding(self, failures: Failures, key: Hashable) -> Finding | None:
        failure = failures.confirmed[key]
        filled = FilledCase(self._op, failure.case)
        if (real := for_real(self._subject, filled, failure)) is None:
            return None
        sure = real.mismatch.excess > max(CLEAR["thorough"].values())
        if not (wrong := real.mismatch if sure else real.seen.verdict(filled).like(real.mismatch)):
            return None
        found = deadline.attempt(self._diagnosis, filled, failure)
        # This still stands if the run ends while it is being explained.
        failures.confirmed[key] = replace(real, diagnosis=found)
        diagnosis, symptom = found or unprobed(wrong), stored_symptom(wrong)
        reach = reach_of(wrong) if symptom in NUMERIC else None
        measure = Measure(symptom, corner(filled), scaled_error(wrong.got, wrong.want), reach)
        witness = replace(new_witness(self._subject, filled, real.seen.first, wrong, diagnosis, measure), count=1)
        witness = awaiting_probes(witness, self._subject, self._op, wrong.stage)
        place = Place(self._op.dtype(failure.case), wrong.stage, diagnosis.kind, wrong.major)
        return new_finding(self._op, self._subject, place, (witness,), 1)

    def _diagnosis(self, filled: FilledCase, failure: Failure) -> Diagnosis:
        shown = on_bench(self._subject, filled, failure)
        return diagnose(shown.seen.subject, filled, shown.mismatch)
