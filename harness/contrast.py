"""What other ways of running, and other frameworks, make of a case that fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .adapters.call import Observation
from .adapters.registry import ADAPTERS
from .diagnosis import Diagnosis
from .judge import Judge
from .subject import WHERE, Subject
from .verdict import Mismatch
from .wording import true_value

ERRORS = ("raised", "crashed", "hung")
COMPARED = (*ERRORS, "dtype", "shape", "missing", "number", "non-finite", "total")


def contrasted(
    subject: Subject, judge: Judge, mismatch: Mismatch, diagnosis: Diagnosis, others: Sequence[Subject] = ()
) -> Diagnosis:
    """With the first twin that gets the case right, or else the first of the run's targets on the same adapter."""
    if mismatch.symptom not in COMPARED or not (mismatch.major or mismatch.symptom in ERRORS):
        return diagnosis
    ways = [(twin.cause, WHERE[twin.cause], twin.run) for twin in subject.twins(judge.case)]
    same = (other for other in others if (other.target.adapter, other.api) == (subject.target.adapter, subject.api))
    ways += [("", f"on {other.target.name}", other.run) for other in same if other is not subject]
    subject.announce(judge)
    for cause, where, run in ways:
        seen = run(judge.expectation.call(subject.api))
        verdict = judge.verdict(seen, care="firm")
        faults = [m for m in verdict.mismatches if m.symptom != "digits" and m.stage == mismatch.stage]
        if seen.status == "ok" and not faults:
            evidence = "; ".join(filter(None, [diagnosis.evidence, f"{_there(judge, mismatch, seen)} {where}"]))
            named = cause if cause and diagnosis.cause == "exception" else diagnosis.cause
            return replace(diagnosis, cause=named, evidence=evidence)
    return diagnosis


def _there(judge: Judge, mismatch: Mismatch, seen: Observation) -> str:
    tensor = None if mismatch.item is None else judge.results(seen).get(mismatch.item)
    if tensor is None or isinstance(mismatch.got, str) or mismatch.symptom == "total":
        return "works" if mismatch.symptom in ERRORS else "right"
    return f"gives {true_value(float(tensor.values[mismatch.index]), judge.case.precision.name)}"


def is_consensus(subject: Subject, judge: Judge, mismatch: Mismatch, subjects: Sequence[Subject]) -> bool:
    """Whether at least two other frameworks take the case, and every one gives this same wrong number."""
    if mismatch.symptom not in ("number", "special") or mismatch.item is None or judge.op.draws(judge.case.options):
        return False
    others = [other for other in subjects if _engine(other) != _engine(subject) and other.api != subject.api]
    if len(set(map(_engine, others))) < 2:
        return False
    agreeing = set()
    for other in sorted(others, key=lambda subject: subject.compiles):
        seen = other.observe(judge)
        if seen.status != "ok":
            continue
        tensor = judge.results(seen).get(mismatch.item)
        if tensor is None or tensor.values.shape != judge.expectation.want[mismatch.item].shape:
            return False
        if not np.isclose(float(tensor.values[mismatch.index]), float(mismatch.got), 0, mismatch.allowed, True):
            return False
        agreeing.add(_engine(other))
    return len(agreeing) >= 2


def _engine(subject: Subject) -> str:
    """Keras on torch is no second opinion on torch."""
    return ADAPTERS[subject.target.adapter].engine
