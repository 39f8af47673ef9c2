"""From a job's failing cases to findings: sort by symptom, diagnose a few, shrink one for each cause."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from .adapters.process import Closed
from .cases import ids
from .cases.catalogue import Op
from .diagnosis import PLAIN, Diagnosis, diagnose, unprobed
from .judge import Judge, Mismatch, results
from .reports.finding import Finding, Witness, finding_id
from .shrink import CLEARLY, Failure, shrink
from .subject import Subject
from .wording import inputs_text, message

DIAGNOSED = 3  # failures of each symptom that are probed; the others are counted with the first
CONSENSUS = "every other framework gives the same: suspect the reference first"


@dataclass
class Evidence:
    """Failures, sorted by what can be seen without probing. Only confirmed ones are kept; the rest are counted."""

    confirmed: defaultdict[Hashable, list[Failure]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[Hashable] = field(default_factory=Counter)

    def add(self, judge: Judge, failure: Failure, confirmed: bool) -> None:
        bucket = _bucket(judge, failure.mismatch)
        self.counts[bucket] += 1
        if confirmed:
            self.confirmed[bucket].append(failure)

    def wants(self, judge: Judge, failure: Failure) -> bool:
        """Whether this failure is worth confirming: its like is new, or it makes a better witness."""
        known = self.confirmed.get(_bucket(judge, failure.mismatch), [])
        if not failure.mismatch.major:
            return not known
        return len(known) < DIAGNOSED or _rank(failure) < min(map(_rank, known))


def _bucket(judge: Judge, mismatch: Mismatch) -> Hashable:
    detail: Hashable = None
    if mismatch.symptom == "raised":
        detail = (str(mismatch.got).partition(":")[0], judge.uniform, all(spec.size for spec in judge.case.specs))
    elif mismatch.symptom not in PLAIN:
        got, want = float(mismatch.got), float(mismatch.want)
        finite = bool(np.isfinite(judge.expectation.sizes).all())
        detail = (judge.case.size > 500, finite, math.isnan(want), abs(got - want) < 1e-5 * abs(want))
    return judge.op.dtype(judge.case), mismatch.key, detail


@dataclass
class _Cause:
    failure: Failure
    diagnosis: Diagnosis
    count: int = 0


def findings(op: Op, subject: Subject, evidence: Evidence, subjects: Sequence[Subject]) -> list[Finding]:
    causes = _causes(op, subject, evidence)
    grouped: defaultdict[tuple[str, str, str, bool], list[_Cause]] = defaultdict(list)
    for (dtype, stage, kind, major, name), cause in causes.items():
        # A fault that shows on ordinary input shows on other input too, which is no second finding.
        if major or (dtype, stage, kind, True, name) not in causes or cause.failure.mismatch.symptom == "digits":
            grouped[dtype, stage, kind, major].append(cause)
    target, found = subject.target, []
    for (dtype, stage, kind, major), group in grouped.items():
        group.sort(key=lambda cause: -cause.count)
        witnesses = tuple(_witness(op, subject, cause, subjects) for cause in group)
        first = witnesses[0]
        where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "api": subject.api}
        what = {"op": op.name, "dtype": dtype, "stage": stage, "kind": kind, "severity": "major" if major else "minor"}
        shown = (first.cause, first.case, first.got, first.want, first.message)
        count = sum(cause.count for cause in group)
        found.append(
            Finding(finding_id(**where, **what), target.name, *where.values(), *what.values(), *shown, count, witnesses)
        )
    return found


def _causes(op: Op, subject: Subject, evidence: Evidence) -> dict[tuple[str, str, str, bool, str], _Cause]:
    causes: dict[tuple[str, str, str, bool, str], _Cause] = {}
    for bucket, failures in evidence.confirmed.items():
        probed = sorted(failures, key=_rank)[:DIAGNOSED]
        for position, failure in enumerate(probed):
            mismatch = failure.mismatch
            diagnosis = unprobed(mismatch)
            with suppress(Closed):
                diagnosis = diagnose(subject, Judge(op, failure.case), mismatch)
            key = (op.dtype(failure.case), mismatch.stage, diagnosis.kind, mismatch.major, diagnosis.cause)
            cause = causes.setdefault(key, _Cause(failure, diagnosis))
            cause.count += 1 + (position == 0) * (evidence.counts[bucket] - len(probed))
            if _rank(failure) < _rank(cause.failure):
                cause.failure, cause.diagnosis = failure, diagnosis
    return causes


def _rank(failure: Failure) -> tuple[float, bool, int]:
    """Clear, of one dtype, and small: the best to start from."""
    return -min(failure.mismatch.excess, CLEARLY), len(failure.case.floats) > 1, failure.case.size


def _witness(op: Op, subject: Subject, cause: _Cause, subjects: Sequence[Subject]) -> Witness:
    judge, mismatch, diagnosis = Judge(op, cause.failure.case), cause.failure.mismatch, cause.diagnosis
    shared = False
    with suppress(Closed):
        judge, mismatch, diagnosis = _smallest(op, subject, cause) or (judge, mismatch, diagnosis)
        shared = _consensus(judge, mismatch, [s for s in subjects if s.target.adapter != subject.target.adapter])
    text = message(subject.api, judge, mismatch, diagnosis) + (f"; {CONSENSUS}" if shared else "")
    inputs = inputs_text(judge, cotangents=mismatch.stage == "gradient")
    case = ids.encode(judge.case)
    return Witness(diagnosis.cause, case, mismatch.got, mismatch.want, text, inputs, diagnosis.convention)


def _smallest(op: Op, subject: Subject, cause: _Cause) -> tuple[Judge, Mismatch, Diagnosis] | None:
    """The smallest step of shrinking that a thorough verdict confirms, and that still has the same cause."""
    history = shrink(subject, op, cause.failure)[1:]
    while history:
        step = history[-1]
        judge = Judge(op, step.case)
        if step.mismatch.symptom == "crashed":  # seen just now, and each look costs a restart
            return judge, step.mismatch, cause.diagnosis
        verdict = judge.verdict(*subject.observations(judge, step.mismatch.symptom == "unrepeatable"))
        if mismatch := verdict.like(step.mismatch):
            diagnosis = diagnose(subject, judge, mismatch)
            if (diagnosis.kind, diagnosis.cause) == (cause.diagnosis.kind, cause.diagnosis.cause):
                return judge, mismatch, diagnosis
        del history[len(history) * 2 // 3 :]
    return None


def _consensus(judge: Judge, mismatch: Mismatch, others: Sequence[Subject]) -> bool:
    """Whether every other framework that takes the case gives this same wrong number."""
    if mismatch.symptom not in ("number", "special") or mismatch.item is None:
        return False
    asked = False
    for other in sorted(others, key=lambda subject: subject.compiles):
        seen = other.observe(judge)
        if seen.status != "ok":
            continue
        tensor = results(seen).get(mismatch.item)
        if tensor is None or tensor.values.shape != judge.expectation.want[mismatch.item].shape:
            return False
        if not np.isclose(float(tensor.values[mismatch.index]), float(mismatch.got), 0, mismatch.allowed, True):
            return False
        asked = True
    return asked
