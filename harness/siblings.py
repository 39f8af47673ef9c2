"""Try a run's major witnesses in its other dtypes. Even a deep run often meets a rare defect in only one of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .cases import ids
from .cases.case import Case
from .cases.dtypes import FLOATS
from .comparison import named_subjects, stand_in
from .config import Config
from .entry import Entry
from .errors import Missing, UsageError
from .recheck import recheck
from .reports.finding import Finding, Measure, finding_id, merged
from .reports.message import witnesses
from .reports.run import Run
from .subject import Subject


def with_siblings(run: Run, config: Config) -> Run:
    """With the major findings that this brings to light. Each is measured, like any other."""
    dtypes, found = [dtype for dtype in run.dtypes if dtype in FLOATS], list(run.findings)
    for record in run.targets:
        majors = [f for f in run.findings if (f.target, f.severity) == (record.name, "major") and f.dtype in FLOATS]
        if not majors:
            continue
        with stand_in(record, config) as target:
            if target is None:
                raise Missing(f"no installed or configured target has the versions that the run's {record.name} had")
            for finding in majors:
                for subject in named_subjects(target, record, finding.api, finding.op):
                    found += list(_siblings(subject, finding, dtypes, found))
    return replace(run, findings=tuple(merged(found)))


def _siblings(subject: Subject, finding: Finding, dtypes: Sequence[str], found: Sequence[Finding]) -> Iterator[Finding]:
    place = {name: getattr(finding, name) for name in ("adapter", "device", "mode", "api", "op", "stage", "kind")}
    for witness in witnesses(finding):
        try:
            case, symptom = ids.decode(witness.case), witness.measure.symptom
        except ids.CaseIdError as error:
            raise UsageError(f"the case of finding {finding.id} cannot be used: {error}") from None
        for dtype in (dtype for dtype in dtypes if dtype not in case.given_floats):
            identity = finding_id(**place, dtype=dtype, severity="major")
            there = (w for f in found if (f.target, f.id) == (finding.target, identity) for w in f.causes)
            if any((other.cause, other.measure.symptom) == (witness.cause, symptom) for other in there):
                continue
            cast = ids.encode(_cast(case, finding.dtype, dtype))
            entry = Entry(identity, cast, finding.op, dtype, "", measure=Measure(symptom))
            if claim := entry.on(subject.target, subject.api):
                _, sibling = recheck(subject, claim, care="thorough")
                yield from [sibling] if sibling and sibling.severity == "major" else []


def _cast(case: Case, old: str, new: str) -> Case:
    return case.map(lambda spec: replace(spec, dtype=new) if spec.dtype == old else spec)
