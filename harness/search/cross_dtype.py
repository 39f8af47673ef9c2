"""What one dtype has found is handed to the op's later jobs, under a budget and in a quick look.

A witness is tried in the other dtypes, since a rare signature seldom comes twice, and its defect is not probed again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.cases.model import ids
from layerdiff.cases.model.dtypes import FLOATS
from layerdiff.examine.other_dtypes import in_dtype
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.causes import Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness

from .job import Job
from .record import Record


class Lead(NamedTuple):
    target: str
    api: str
    witness: Witness
    fresh: bool  # whether its case is to be tried in this job's dtype


class Leads:
    def __init__(self) -> None:
        # By op, and then by dtype, target, api and case: the witness, and whether it is portable.
        self._found: defaultdict[str, dict[tuple[str, str, str, str], tuple[Witness, bool]]] = defaultdict(dict)
        self._tried: set[tuple[str, str, str, str]] = set()

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            for witness in finding.causes if finding.dtype in FLOATS else ():
                key = finding.dtype, finding.target, finding.api, f"{finding.stage} {witness.case} {witness.defect}"
                if key in self._found[finding.op] or not witness.root:
                    continue
                self._found[finding.op][key] = witness, _is_portable(finding, witness)

    def take(self, job: Job, targets: Collection[str]) -> tuple[Lead, ...]:
        """Those of the other dtypes. A defect's first witness stands for the rest."""
        leads = []
        found = self._found[job.op.name] if job.effort.shares and job.dtype in FLOATS else {}
        for (dtype, target, api, _), (witness, portable) in sorted(found.items()):
            if dtype != job.dtype and target in targets:
                key = job.dtype, target, api, f"{job.op.name} {witness.defect or witness.case}"
                fresh = portable and key not in self._tried and bool(job.cases or not job.hasty)
                self._tried |= {key} if fresh else set()
                leads.append(Lead(target, api, witness, fresh))
        return tuple(leads)


def _is_portable(finding: Finding, witness: Witness) -> bool:
    """Most minor witnesses owe their failure to their dtype's range. NaN and empty input are alike in all."""
    traits = shared_traits(witness.cause)
    if traits & (Trait.OF_ITS_DTYPE | Trait.FATAL):
        return False
    return finding.severity == "major" or Trait.SPECIAL_VALUES in traits or ids.decode(witness.case).empty


def follow(leads: Sequence[Lead], job: Job, records: Sequence[Record]) -> None:
    for record in records:
        own = [lead for lead in leads if (lead.target, lead.api) == (record.subject.target.name, record.subject.api)]
        record.begin_job(job)
        record.reporter.seen.met = [lead.witness for lead in own if not lead.witness.status]
        for found in map(ids.decode, dict.fromkeys(lead.witness.case for lead in own if lead.fresh)):
            if len(found.floats) == 1 and (case := in_dtype(job.op, found, job.dtype)):
                deadline.before_new_work()
                record.examine(FilledCase(job.op, case), None)
