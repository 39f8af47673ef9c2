"""Under a budget, a witness that one dtype has found is tried in the others: a rare signature seldom comes twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.cases.model import ids
from layerdiff.cases.model.dtypes import FLOATS
from layerdiff.examine.other_dtypes import in_dtype
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.causes import Trait, shared_traits
from layerdiff.reports.model.finding import Finding

from .job import Job
from .record import Record


class Lead(NamedTuple):
    target: str
    api: str
    case: str


class Leads:
    def __init__(self) -> None:
        self._found: defaultdict[str, dict[Lead, set[str]]] = defaultdict(dict)  # by op, with the dtypes that had each

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            for witness in finding.causes if finding.dtype in FLOATS else ():
                # Most minor witnesses owe their failure to the range of their dtype. An empty one has no values.
                portable = not shared_traits(witness.cause) & (Trait.OF_ITS_DTYPE | Trait.FATAL)
                if portable and (finding.severity == "major" or ids.decode(witness.case).empty):
                    lead = Lead(finding.target, finding.api, witness.case)
                    self._found[finding.op].setdefault(lead, {finding.dtype})

    def take(self, job: Job) -> tuple[Lead, ...]:
        """Those that this job's dtype has not had."""
        found = self._found[job.op.name] if job.leisure and job.dtype in FLOATS else {}
        fresh = tuple(lead for lead, dtypes in found.items() if job.dtype not in dtypes)
        for lead in fresh:
            found[lead].add(job.dtype)
        return fresh


def follow(leads: Sequence[Lead], job: Job, records: Sequence[Record]) -> None:
    own = {(record.subject.target.name, record.subject.api): record for record in records}
    for lead in leads:
        found, record = ids.decode(lead.case), own.get((lead.target, lead.api))
        if record and len(found.floats) == 1 and (case := in_dtype(job.op, found, job.dtype)):
            deadline.before_new_work()
            record.examine(FilledCase(job.op, case), None)
