"""What was at hand when a witness was made, so that its exhibit need not judge the case again."""

from __future__ import annotations

from dataclasses import dataclass

from layerdiff.adapters.call import Observation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.exhibit import Key
from layerdiff.reports.model.finding import Witness
from layerdiff.targets.subject import Subject


@dataclass(frozen=True)
class Scene:
    subject: Subject
    filled: FilledCase
    seen: Observation
    mismatch: Mismatch
    witness: Witness

    @property
    def key(self) -> Key:
        subject, witness = self.subject, self.witness
        return subject.target.name, subject.api, self.mismatch.stage, witness.case, witness.measure.symptom
