"""What other ways of running, and other frameworks, make of a case that fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import ProbeResult, Varied
from layerdiff.targets.subject import Subject

from .diagnosis import Diagnosis
from .messages import true_value


def contrasted(
    subject: Subject,
    filled: FilledCase,
    mismatch: Mismatch,
    diagnosis: Diagnosis,
    others: Sequence[Subject] = (),
    *,
    dear: bool = True,
) -> Diagnosis:
    """With the first twin that gets the case right, or else the first of the run's targets on the same adapter.

    Without `dear`, a twin that compiles each step is asked only about an exception, whose cause it may be.
    """
    if not mismatch.symptom.has(Sign.CONTRASTED) or not (mismatch.major or mismatch.symptom.has(Sign.STOPS)):
        return diagnosis
    ways: list[tuple[Cause | None, Subject]] = [
        (twin.cause, subject.through(twin))
        for twin in subject.twins(filled.case)
        if dear or twin.compared != "refused" or twin.cause is not Cause.MODE or mismatch.symptom is Symptom.RAISED
    ]
    same = (other for other in others if (other.target.adapter, other.api) == (subject.target.adapter, subject.api))
    for cause, other in ways + [(None, other) for other in same if other is not subject]:
        seen, name = other.observe(filled), other.target.name
        faults = verdict_of(filled, seen, care="firm").faults
        right = seen.status == "ok" and all(fault.stage != mismatch.stage for fault in faults)
        got = _element(filled, mismatch, seen) if right else None
        probe = ProbeResult(Varied.TWIN if cause else Varied.TARGET, str(cause or name), right, got)
        diagnosis = replace(diagnosis, probes=(*diagnosis.probes, probe))
        if right:
            there = f"{_in_words(filled, mismatch, got)} {cause.where if cause else f'on {name}'}"
            named = cause if cause and diagnosis.cause == Cause.EXCEPTION else diagnosis.cause
            return replace(diagnosis, cause=named, evidence="; ".join(filter(None, [diagnosis.evidence, there])))
    return diagnosis


def _element(filled: FilledCase, mismatch: Mismatch, seen: Observation) -> float | None:
    tensor = None if mismatch.item is None else filled.results(seen).get(mismatch.item)
    if tensor is None or isinstance(mismatch.got, str) or mismatch.symptom is Symptom.WRONG_TOTAL:
        return None
    return float(tensor.values[mismatch.index])


def _in_words(filled: FilledCase, mismatch: Mismatch, got: float | None) -> str:
    if got is None:
        return "works" if mismatch.symptom.has(Sign.STOPS) else "right"
    return f"gives {true_value(got, filled.case.precision.name)}"


def is_consensus(subject: Subject, filled: FilledCase, mismatch: Mismatch, subjects: Sequence[Subject]) -> bool:
    """Whether at least two other frameworks take the case, and every one gives this same wrong number."""
    if mismatch.symptom not in (Symptom.WRONG_NUMBER, Symptom.WRONG_SPECIAL) or mismatch.item is None or filled.random:
        return False
    # A library on top of a framework is no second opinion on that framework.
    others = [
        other for other in subjects if other.adapter.engine != subject.adapter.engine and other.api != subject.api
    ]
    if len({other.adapter.engine for other in others}) < 2:
        return False
    agreeing = set()
    for other in sorted(others, key=lambda subject: subject.compiles):
        seen = other.observe(filled)
        if seen.status != "ok":
            continue
        tensor = filled.results(seen).get(mismatch.item)
        if tensor is None or tensor.values.shape != filled.expectation.want[mismatch.item].shape:
            return False
        if not np.isclose(float(tensor.values[mismatch.index]), float(mismatch.got), 0, mismatch.allowed, True):
            return False
        agreeing.add(other.adapter.engine)
    return len(agreeing) >= 2
