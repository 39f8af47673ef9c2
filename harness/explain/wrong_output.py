"""Whether a mismatch may be no more than the consequence of a wrong output."""

from __future__ import annotations

from layerdiff.adapters.call import Observation, Stage
from layerdiff.examine.unit_values import on_unit_values
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import Subject

FOLLOWS = "the output is wrong too"
_OF_VALUES = (Symptom.WRONG_NUMBER, Symptom.NON_FINITE, Symptom.VANISHED)
# For a stage and symptom: the symptoms of an output that bring it with them.
SOURCES: dict[tuple[Stage, Symptom], tuple[Symptom, ...]] = {
    ("gradient", Symptom.WRONG_NUMBER): _OF_VALUES,
    ("gradient", Symptom.NON_FINITE): _OF_VALUES,
    ("gradient", Symptom.VANISHED): _OF_VALUES,
    ("gradient", Symptom.NO_DERIVATIVE): _OF_VALUES,
    ("forward", Symptom.WRONGLY_INFERRED): (Symptom.WRONG_DTYPE, Symptom.TRUNCATED),
}


def follows_from_output(subject: Subject, filled: FilledCase, seen: Observation, mismatch: Mismatch) -> bool:
    if not mismatch.major or not (sources := SOURCES.get((mismatch.stage, mismatch.symptom))):
        return False

    def wrong(filled: FilledCase, seen: Observation) -> bool:
        return any(
            m.stage == "forward" and m.symptom in sources for m in verdict_of(filled, seen, care="quick").mismatches
        )

    if wrong(filled, seen):
        return True
    # Shrinking makes x constant, which hides a wrong resize but not its gradient.
    plain = on_unit_values(subject, filled) if mismatch.symptom is Symptom.WRONG_NUMBER else None
    return plain is not None and wrong(*plain)
