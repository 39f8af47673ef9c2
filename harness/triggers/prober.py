"""Ask whether other cases show the fault of a witness. The budget is counted in work, so that a seed repeats."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

from layerdiff import allowance, deadline
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.ways import Way
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch, Verdict, stored_symptom
from layerdiff.reports.model.measure import NON_FINITE, NUMBER
from layerdiff.targets.subject import Subject

from .facts import Facts

WORK, CALL = 60_000, 150  # in the unit of `Bounds.work`: in all, and for one small case
COMPILATIONS, SLOW_COMPILATIONS = 12, 4
FAINT = 1e-4  # a relative error
RESTARTS = 5  # of a worker, for a case that kills it


@dataclass(frozen=True)
class Trial:
    facts: Facts
    case: Case
    shown: Mismatch | None  # if it showed the fault
    easy: bool = False  # whether it agreed, with room to spare


def _is_faint(found: Mismatch) -> bool:
    return found.reach < FAINT and abs(float(found.got) - float(found.want)) < FAINT * abs(float(found.want))


def case_of(probe: Case | FilledCase) -> Case:
    return probe.case if isinstance(probe, FilledCase) else probe


class Prober:
    """With `erratic` values, a wrong number and a NaN are one fault."""

    def __init__(self, subject: Subject, filled: FilledCase, mismatch: Mismatch, *, erratic: bool) -> None:
        self.subject, self.op, self.mismatch = subject, filled.op, mismatch
        symptom = stored_symptom(mismatch)
        self.symptoms = (NUMBER, NON_FINITE) if erratic and symptom in (NUMBER, NON_FINITE) else (symptom,)
        self.trials = [Trial(self.facts(filled.case), filled.case, mismatch)]
        self._untold: list[Case] = []
        self._work, self._restarts = float(WORK), RESTARTS
        self._compiled = {self._signature(filled.case)}
        self._most = SLOW_COMPILATIONS if subject.slow else COMPILATIONS if subject.compiles else math.inf

    def facts(self, case: Case) -> Facts:
        return Facts(case, self.op.dtype(case))

    @property
    def spent(self) -> bool:
        return self._work <= 0 or self._restarts <= 0 or allowance.is_spent()

    def reserve(self, work: float, compilations: int = 0) -> None:
        """For a step that must not find the budget used up."""
        self._work = max(self._work, work)
        if not self.subject.slow:
            self._most = max(self._most, len(self._compiled) + compilations - 1)

    def affords(self, case: Case) -> bool:
        return not self.spent and (len(self._compiled) <= self._most or self._signature(case) in self._compiled)

    def shows(self, probe: Case | FilledCase | None, *, aside: bool = False) -> bool | None:
        """None if it cannot be told: the case is not valid, is not taken, fails otherwise, or is past the budget.

        A trial that is made `aside` is not kept as evidence.
        """
        if probe is None or (case := case_of(probe)) in self._untold:
            return None
        if done := next((trial for trial in self.trials if trial.case == case), None):
            return done.shown is not None
        if not self.affords(case) or (filled := self._filled(probe)) is None:
            return None
        seen, verdict = self._examined(filled)
        shown = next(filter(self._is_it, verdict.rivals(self.mismatch)), None)
        # Another exception says that this one has gone. But it leaves a value unseen.
        unseen = seen.first.status != "ok" and not self.mismatch.symptom.has(Sign.STOPS)
        if shown is None and (verdict.outcome == "unsupported" or unseen or not filled.expectation.ordinary):
            self._untold.append(case)
            return None
        if not aside:
            self.trials.append(
                Trial(self.facts(case), case, shown, verdict.outcome == "agreed" and not verdict.closeness)
            )
        return shown is not None

    def spoils(self, case: Case) -> bool:
        """Whether its values are wrong in any way, in the witness's stage or in the output behind it."""
        if not self.affords(case) or (filled := self._filled(case)) is None:
            return False
        wrong = (one for one in self._examined(filled)[1].mismatches if one.major and one.symptom.has(Sign.NUMERIC))
        return any(one.stage in ("forward", self.mismatch.stage) for one in wrong)

    def _examined(self, filled: FilledCase) -> tuple[Examination, Verdict]:
        deadline.check()
        self._compiled.add(self._signature(filled.case))
        seen = Examination.seeking(self.subject, filled, self.mismatch)
        verdict = seen.verdict(filled, "quick")
        call = CALL + (filled.case.size + Way.of(filled.case.way).slices) / 100
        self._work -= (1 + seen.further_calls) * call + filled.bounds.work
        self._restarts -= any(found.symptom.has(Sign.FATAL) for found in verdict.mismatches)
        return seen, verdict

    def _filled(self, probe: Case | FilledCase) -> FilledCase | None:
        if isinstance(probe, FilledCase):
            return probe
        return if_valid(self.op, probe) if self.op.admits(probe) else None

    def _is_it(self, found: Mismatch) -> bool:
        symptom = stored_symptom(found)
        if found.stage != self.mismatch.stage or symptom not in self.symptoms:
            return False
        if Symptom.GROSS in (found.symptom, self.mismatch.symptom) and not found.major:
            return False
        # What makes a NaN of one case does not just cost another its last digits.
        faint = stored_symptom(self.mismatch) == NON_FINITE and found.symptom.has(Sign.NUMERIC) and _is_faint(found)
        return symptom != NUMBER or not (faint or found.symptom is Symptom.LOST_DIGITS)

    def _signature(self, case: Case) -> Hashable:
        subject = self.subject
        tensors = [
            (len(spec.shape) if subject.by_types else spec.shape, spec.dtype, subject.slow and spec.layout)
            for spec in case.specs
        ]
        call = case.differentiate, case.derivative, case.placement, case.compute, case.way
        return repr((list(case.tensors), tensors, sorted(case.options.items()), call))
