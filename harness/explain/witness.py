"""Make a witness, and a finding of witnesses."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Op
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure
from layerdiff.targets.subject import Subject

from .case_file import case_name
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
    witness = unprobed_witness(subject, filled, mismatch, diagnosis, measure)
    return replace(witness, message=f"{witness.message}; {FOLLOWS}", follows=True) if follows else witness


def unprobed_witness(
    subject: Subject, filled: FilledCase, mismatch: Mismatch, diagnosis: Diagnosis, measure: Measure
) -> Witness:
    """It makes no further call."""
    return Witness(
        cause=str(diagnosis.cause),
        case=case_name(filled.case),
        got=mismatch.got,
        want=mismatch.want,
        message=message(subject.api, filled, mismatch, diagnosis),
        inputs=inputs_text(filled, cotangents=mismatch.stage != "forward"),
        convention=diagnosis.convention,
        measure=measure,
        result="" if mismatch.item is None else result_name(filled, mismatch.item),
        probes=tuple(replace(probe, varied=str(probe.varied)) for probe in diagnosis.probes),
    )
