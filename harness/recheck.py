"""Replay the witness of an earlier finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .diagnosis import Diagnosis, diagnose
from .entry import Claim
from .errors import UsageError
from .examination import Examination
from .findings import Place, finding, witness
from .judge import Care, Judge
from .matching import ERRATIC, Fault, covering, same_symptom, worsened
from .measure import LOST, NUMERIC, measured, symptom
from .replay import load_case
from .reports.finding import Finding, Measure
from .reports.run import Recheck
from .scenes import Scene, keep
from .subject import Subject
from .verdict import Mismatch, Verdict

_STOPS = ("raised", "crashed", "hung")


def recheck(
    subject: Subject, claim: Claim, others: Sequence[Fault] = (), care: Care = "firm"
) -> tuple[Recheck, Finding | None]:
    """With the finding that the witness now shows. `others` are the function's other known faults."""
    entry, old = claim.entry, claim.fault
    result = Recheck(subject.target.name, *entry.key, "unverified")
    try:
        judge = load_case(entry.case)
    except UsageError as error:
        return replace(result, note=str(error)), None
    sought = old.measure.symptom
    # These need no probes, which are dear.
    plain = sought in NUMERIC or sought.startswith(("raises", "crash", "hang", LOST))
    seen = Examination(subject, judge, repeat=not plain, probe=not plain)
    verdict = seen.verdict(judge, care)
    if not any(_is_same(old, mismatch) for mismatch in verdict.mismatches):
        verdict = seen.verdict(judge, "thorough")
    if sought == LOST:
        verdict = as_loss(judge, seen, verdict)
    mismatch = _successor(subject, judge, claim, verdict, others)
    if mismatch is None:
        why = _doubt(judge, seen, verdict, old)
        return replace(result, outcome="unverified" if why else "passed", note=why), None
    measure = measured(subject, judge, mismatch)
    now = replace(old, stage=mismatch.stage, major=mismatch.major, measure=measure)
    if sought and old.cause and old.cause not in ERRATIC and not worsened(old, now):
        diagnosis = Diagnosis(claim.kind, old.cause)  # probing again would cost compilations, and might move its id
        measure = measure.widened(old.measure)
    else:
        diagnosis = diagnose(subject, judge, mismatch)
    place = Place(entry.dtype, mismatch.stage, diagnosis.kind, mismatch.major)
    shown = witness(subject, judge, seen.first, mismatch, diagnosis, measure)
    shown = replace(shown, case=entry.case, regressed=entry.regressed)
    keep(Scene(subject, judge, seen.first, mismatch, shown))
    found = finding(judge.op, subject, place, (shown,), 1)
    failed = replace(result, outcome="failed", finding=found.id, severity=found.severity)
    return replace(failed, cause=diagnosis.cause, measure=measure), found


def as_loss(judge: Judge, seen: Examination, verdict: Verdict) -> Verdict:
    """The verdict on a case that the target once took. To decline it is then a failure."""
    if verdict.outcome != "unsupported":
        return verdict
    reason = seen.first.message or verdict.reason
    return Verdict(
        "failed", (Mismatch("lost", seen.first.stage, judge.uniform and not judge.case.empty, reason, "a result"),)
    )


def _is_same(old: Fault, mismatch: Mismatch) -> bool:
    placed = (mismatch.stage, mismatch.major) == (old.stage, old.major)
    return placed and same_symptom(old.measure.symptom, symptom(mismatch))


def _successor(
    subject: Subject, judge: Judge, claim: Claim, verdict: Verdict, others: Sequence[Fault]
) -> Mismatch | None:
    """The old fault, or else what has taken its place. One case can show several faults, each with its own entry."""
    old = claim.fault
    ranked = sorted(verdict.mismatches, key=lambda m: not m.major)
    same = [mismatch for mismatch in ranked if _is_same(old, mismatch)]
    if not old.measure.symptom:
        same = [mismatch for mismatch in same if diagnose(subject, judge, mismatch).kind == claim.kind]
    if same:
        return same[0]
    for mismatch in ranked:
        if mismatch.symptom in _STOPS and mismatch.stage in (old.stage, "forward"):
            return mismatch
        if mismatch.stage == old.stage:
            fault = replace(old, major=mismatch.major, measure=Measure(symptom(mismatch)))
            # Of a result's values only the worst is told, so one wrong value is never a mere bystander of another.
            rival = {old.measure.symptom, fault.measure.symptom} <= set(NUMERIC)
            if rival or not covering((other for other in others if other.measure.symptom), fault):
                return mismatch
    return None


def _doubt(judge: Judge, seen: Examination, verdict: Verdict, old: Fault) -> str:
    """Why the lack of a mismatch does not show that the fault is gone."""
    if verdict.outcome == "unsupported":
        return f"the target no longer takes its witness: {verdict.reason}"
    if seen.first.status != "ok" and (old.stage != "forward" or seen.first.stage == "forward"):
        return f"its witness stops early: {seen.first.message}"
    of_values = old.measure.symptom in (*NUMERIC, "") or bool(judge.case.derivative or judge.op.links)
    if verdict.outcome == "inconclusive" and of_values:
        return "its witness is inconclusive"
    return ""
