"""Try a run's major witnesses elsewhere. Even a deep run often meets a rare defect in only one dtype or function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import FLOATS
from layerdiff.errors import Missing, UsageError
from layerdiff.examine.other_dtypes import in_dtype
from layerdiff.parsing.selection import find_op
from layerdiff.reports.model.finding import Finding, Witness, finding_id, merged
from layerdiff.reports.model.measure import NUMERIC, Measure
from layerdiff.reports.model.run import Run
from layerdiff.targets.config import Config
from layerdiff.targets.stand_in import stand_in
from layerdiff.targets.subject import Subject

from .entry import KnownEntry
from .recheck import recheck


def with_siblings(run: Run, config: Config, *, dtypes: bool = True, targets: bool = False) -> Run:
    """With the major findings that this brings to light. Each is measured, like any other."""
    floats, found = [dtype for dtype in run.dtypes if dtype in FLOATS and dtypes], list(run.findings)
    for record in run.targets:
        majors = [f for f in run.findings if f.severity == "major" and f.dtype in FLOATS]
        if not (majors := [f for f in majors if targets or f.target == record.name]):
            continue
        with stand_in(record, config) as target:
            if target is None:
                raise Missing(f"no installed or configured target has the versions that the run's {record.name} had")
            for finding in majors:
                for subject in target.subjects(finding.op):
                    subject = replace(subject, target=replace(subject.target, name=record.name))
                    own = (record.name, subject.api) == (finding.target, finding.api)
                    for witness in finding.causes:
                        # Another function may share a numerical flaw, but hardly an exception.
                        if own or (targets and witness.measure.symptom in NUMERIC):
                            cases = _cases(finding, witness, floats, uncast=not own)
                            found += list(_siblings(subject, finding, witness, cases, found))
    return replace(run, findings=tuple(merged(found)))


def _cases(finding: Finding, witness: Witness, dtypes: Sequence[str], uncast: bool) -> dict[str, Case]:
    try:
        case = ids.decode(witness.case)
    except ids.CaseIdError as error:
        raise UsageError(f"the case of finding {finding.id} cannot be used: {error}") from None
    others = {dtype: other for dtype in dtypes if (other := in_dtype(find_op(finding.op), case, dtype))}
    return {finding.dtype: case, **others} if uncast else others


def _siblings(
    subject: Subject, finding: Finding, witness: Witness, cases: dict[str, Case], found: Sequence[Finding]
) -> Iterator[Finding]:
    target, symptom = subject.target, witness.measure.symptom
    where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "api": subject.api}
    what = {"op": finding.op, "stage": finding.stage, "kind": finding.kind, "severity": "major"}
    for dtype, case in cases.items():
        identity = finding_id(**where, **what, dtype=dtype)
        there = (w for f in found if (f.target, f.id) == (target.name, identity) for w in f.causes)
        if any((other.cause, other.measure.symptom) == (witness.cause, symptom) for other in there):
            continue
        entry = KnownEntry(identity, ids.encode(case), finding.op, dtype, "", measure=Measure(symptom))
        if applied := entry.on(target, subject.api, finding.op):
            sibling = recheck(subject, applied, care="thorough").finding
            yield from [sibling] if sibling and sibling.severity == "major" else []
