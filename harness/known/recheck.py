"""Replay the witness of an earlier finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from layerdiff.errors import UsageError
from layerdiff.examine.examination import Examination
from layerdiff.explain.diagnosis import Diagnosis, diagnose
from layerdiff.explain.measure import measured
from layerdiff.explain.scene import Scene
from layerdiff.explain.triggering import with_trigger
from layerdiff.explain.witness import Place, new_finding, new_witness
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Sign, Symptom, stored_as
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import Mismatch, Verdict, stored_symptom
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.measure import NUMERIC, Measure, same_symptom, scaled_error
from layerdiff.reports.model.run import Recheck
from layerdiff.reports.model.trigger import Clause
from layerdiff.repro.load import load_case
from layerdiff.targets.subject import Subject
from layerdiff.triggers.facts import Facts

from .entry import AppliedEntry
from .fault import Fault, worsened


class Replayed(NamedTuple):
    recheck: Recheck
    finding: Finding | None = None  # that the witness now shows
    scene: Scene | None = None


def recheck(subject: Subject, applied: AppliedEntry, others: Sequence[Clause] = (), care: Care = "firm") -> Replayed:
    """`others` are the triggers of the function's other entries."""
    entry, old = applied.entry, applied.fault
    assert old
    result = Recheck(subject.target.name, *entry.key, "unverified")
    try:
        filled = load_case(entry.case)
    except UsageError as error:
        return Replayed(replace(result, note=str(error)))
    sought = old.measure.symptom
    symptom = stored_as(sought)
    lost = symptom is Symptom.NO_LONGER_SUPPORTED
    # These need no probes, which are dear.
    plain = lost or (symptom is not None and (symptom.has(Sign.NUMERIC) or symptom.has(Sign.STOPS)))
    seen = Examination(subject, filled, repeat=not plain, probe=not plain)
    verdict = seen.verdict(filled, care)
    if not any(_is_same(old, mismatch) for mismatch in verdict.mismatches):
        verdict = seen.verdict(filled, "thorough")
    if lost:
        verdict = as_loss(filled, seen, verdict)
    mismatch = _successor(subject, filled, old, applied.kind, verdict, others)
    if mismatch is None:
        why = _doubt(filled, seen, verdict, old)
        return Replayed(replace(result, outcome="unverified" if why else "passed", note=why))
    measure = measured(subject, filled, mismatch)
    now = replace(old, stage=mismatch.stage, major=mismatch.major, measure=measure)
    same = bool(sought and old.cause) and not worsened(old, now)
    if same and entry.trigger and not old.erratic:
        diagnosis = Diagnosis(applied.kind, old.cause)  # probing again would cost compilations, and might move its id
    else:
        diagnosis = diagnose(subject, filled, mismatch)
    if same and not old.erratic:
        measure = measure.widened(old.measure)
    place = Place(entry.dtype, mismatch.stage, diagnosis.kind, mismatch.major)
    shown = new_witness(subject, filled, seen.first, mismatch, diagnosis, measure)
    if same and entry.trigger:
        shown = replace(shown, defect=entry.defect, root=entry.root, trigger=entry.trigger)
    else:
        shown = with_trigger(shown, subject, filled, mismatch, diagnosis)
    shown = replace(shown, case=entry.case, regressed=entry.regressed)
    found = new_finding(filled.op, subject, place, (shown,), 1)
    failed = replace(result, outcome="failed", finding=found.id, severity=found.severity)
    scene = Scene(subject, filled, seen.first, mismatch, shown)
    return Replayed(replace(failed, cause=shown.cause, measure=measure), found, scene)


def as_loss(filled: FilledCase, seen: Examination, verdict: Verdict) -> Verdict:
    """The verdict on a case that the target once took. To decline it is then a failure."""
    limited = any(mismatch.symptom is Symptom.LIMITED for mismatch in verdict.mismatches)
    if not (verdict.outcome == "unsupported" or limited) or seen.first.mishap:
        return verdict
    reason = seen.first.message or verdict.reason
    major = filled.uniform and not filled.case.empty
    return Verdict("failed", (Mismatch(Symptom.NO_LONGER_SUPPORTED, seen.first.stage, major, reason, "a result"),))


def _is_same(old: Fault, mismatch: Mismatch) -> bool:
    placed = (mismatch.stage, mismatch.major) == (old.stage, old.major)
    return placed and same_symptom(old.measure.symptom, stored_symptom(mismatch))


def _successor(
    subject: Subject, filled: FilledCase, old: Fault, kind: str, verdict: Verdict, others: Sequence[Clause]
) -> Mismatch | None:
    """The old fault, or else what has taken its place. One case can show several faults, each with its own entry."""
    ranked = sorted(verdict.mismatches, key=lambda m: not m.major)
    same = [mismatch for mismatch in ranked if _is_same(old, mismatch)]
    if not old.measure.symptom:
        same = [mismatch for mismatch in same if diagnose(subject, filled, mismatch).kind == kind]
    if same:  # its witness may be of a result that a worse one hides
        worst = scaled_error(same[0].got, same[0].want)
        hidden = (m for m in same[0].behind if scaled_error(m.got, m.want) == old.measure.error != worst)
        return next((mismatch.singled_out() for mismatch in hidden), same[0])
    for mismatch in ranked:
        if mismatch.symptom.has(Sign.STOPS) and mismatch.stage in (old.stage, "forward"):
            return mismatch
        if mismatch.stage == old.stage:
            fault = replace(old, major=mismatch.major, measure=Measure(stored_symptom(mismatch)))
            # Of a result's values only the worst is told, so one wrong value is never a mere bystander of another.
            rival = {old.measure.symptom, fault.measure.symptom} <= set(NUMERIC)
            facts = Facts.of_failure(filled.case, old.dtype, old.stage, fault.major, "", fault.measure)
            if rival or not facts.meet_any(others):
                return mismatch
    return None


def _doubt(filled: FilledCase, seen: Examination, verdict: Verdict, old: Fault) -> str:
    """Why the lack of a mismatch does not show that the fault is gone."""
    if seen.first.mishap == "out of memory":
        return seen.first.message
    if verdict.outcome == "unsupported":
        return f"the target no longer takes its witness: {verdict.reason}"
    if seen.first.status != "ok" and (old.stage != "forward" or seen.first.stage == "forward"):
        return f"its witness stops early: {seen.first.message}"
    of_values = old.measure.symptom in (*NUMERIC, "") or bool(filled.case.derivative or filled.op.links)
    if verdict.outcome == "inconclusive" and of_values:
        return "its witness is inconclusive"
    return ""
