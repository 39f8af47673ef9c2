"""Make a witness, and a finding of witnesses."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model import ids
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure
from layerdiff.targets.subject import Subject

from .diagnosis import Diagnosis
from .messages import inputs_text, message, result_name
from .wrong_output import FOLLOWS, follows_from_output


class Place(NamedTuple):
    """What tells one finding of a subject from another."""

    dtype: str
    stage: str
    kind: str
    major: bool


def new_finding(op: Op, subject: Subject, place: Place, witnesses: tuple[Witness, ...], count: int) -> Finding:
    target, first = subject.target, witnesses[0]
    where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "api": subject.api}
    severity = "major" if place.major else "minor"
    what = {"op": op.name, "dtype": place.dtype, "stage": place.stage, "kind": place.kind, "severity": severity}
    shown = {"cause": first.cause, "case": first.case, "message": first.message}
    return Finding(
        id=finding_id(**where, **what),
        target=target.name,
        **where,
        **what,
        **shown,
        got=first.got,
        want=first.want,
        count=count,
        causes=witnesses,
    )


def new_witness(
    subject: Subject, filled: FilledCase, seen: Observation, mismatch: Mismatch, diagnosis: Diagnosis, measure: Measure
) -> Witness:
    follows = bool(deadline.attempt(follows_from_output, subject, filled, seen, mismatch))
    text = message(subject.api, filled, mismatch, diagnosis)
    return Witness(
        cause=str(diagnosis.cause),
        case=ids.encode(filled.case),
        got=mismatch.got,
        want=mismatch.want,
        message=f"{text}; {FOLLOWS}" if follows else text,
        inputs=inputs_text(filled, cotangents=mismatch.stage != "forward"),
        convention=diagnosis.convention,
        measure=measure,
        follows=follows,
        result="" if mismatch.item is None else result_name(filled, mismatch.item),
        probes=tuple(replace(probe, varied=str(probe.varied)) for probe in diagnosis.probes),
    )
