"""What can be measured of a mismatch. Unlike its cause, this stays much the same from one seed to the next."""

from __future__ import annotations

import numpy as np

from layerdiff import deadline
from layerdiff.examine.unit_values import FEW_ELEMENTS, unit_probes
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import CLEARLY, Mismatch, reach_of, stored_symptom
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.measure import Measure, exception_symptom, scaled_error
from layerdiff.targets.subject import Subject


def measured(subject: Subject, filled: FilledCase, mismatch: Mismatch) -> Measure:
    name, error = stored_symptom(mismatch), scaled_error(mismatch.got, mismatch.want)
    if not mismatch.major or not mismatch.symptom.has(Sign.NUMERIC):
        return Measure(name, corner(filled) if mismatch.major else "", error)
    plain = deadline.attempt(_on_unit_values, subject, filled, mismatch)
    return Measure(name, corner(filled), error, max(reach_of(mismatch), plain or 0), plain)


def raises_as(mismatch: Mismatch, witness: Witness) -> bool:
    """Whether it is the exception of this major witness."""
    return mismatch.symptom is Symptom.RAISED and witness.measure.symptom == exception_symptom(str(mismatch.got), True)


def corner(filled: FilledCase) -> str:
    if filled.case.compute:
        return "mixed precision"
    return "mixed dtypes" if len(filled.case.given_floats) > 1 else ""


def _on_unit_values(subject: Subject, filled: FilledCase, like: Mismatch) -> float | None:
    """The largest clear error of the same call on values of unit size. On few elements, once may be chance."""
    errors, stage = [], like.stage
    for probe in unit_probes(subject, filled):
        found = verdict_of(*probe, care="quick").rivals(like)
        clear = (
            m for m in found if m.major and m.stage == stage and m.excess > CLEARLY and m.symptom.has(Sign.NUMERIC)
        )
        errors.append(max(map(reach_of, clear), default=0.0))
    if not errors:
        return None
    return max(errors) if filled.case.size > FEW_ELEMENTS or np.count_nonzero(errors) > 1 else 0.0
