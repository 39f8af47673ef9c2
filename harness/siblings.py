"""Try a run's major witnesses elsewhere. Even a deep run often meets a rare defect in only one dtype or function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .cases import ids
from .cases.case import Case
from .cases.dtypes import FLOATS
from .comparison import stand_in
from .config import Config
from .entry import Entry
from .errors import Missing, UsageError
from .measure import NUMERIC
from .recheck import recheck
from .reports.finding import Finding, Measure, Witness, finding_id, merged
from .reports.message import witnesses
from .reports.run import Run
from .subject import Subject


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
                    for witness in witnesses(finding):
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
    wanted = [*[finding.dtype] * uncast, *(dtype for dtype in dtypes if dtype not in case.given_floats)]
    return {dtype: case.cast(finding.dtype, dtype) for dtype in wanted}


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
        entry = Entry(identity, ids.encode(case), finding.op, dtype, "", measure=Measure(symptom))
        if claim := entry.on(target, subject.api):
            _, sibling = recheck(subject, claim, care="thorough")
            yield from [sibling] if sibling and sibling.severity == "major" else []
