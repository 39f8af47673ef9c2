"""Under a budget, a witness that one dtype has found is tried in the others: a rare signature seldom comes twice."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from .adapters.process import Closed
from .cases import ids
from .cases.dtypes import FLOATS
from .judge import Judge
from .ledger import Ledger
from .plan import Job
from .reports.finding import Finding

# Causes that belong to their dtype, or that would cost a restart.
_NO_LEAD = ("overflow", "cancellation", "narrow accumulator", "float32 precision", "crash", "hang")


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
                if witness.cause not in _NO_LEAD and (finding.severity == "major" or ids.decode(witness.case).empty):
                    lead = Lead(finding.target, finding.api, witness.case)
                    self._found[finding.op].setdefault(lead, {finding.dtype})

    def take(self, job: Job) -> tuple[Lead, ...]:
        """Those that this job's dtype has not had."""
        found = self._found[job.op.name] if job.leisure and job.dtype in FLOATS else {}
        fresh = tuple(lead for lead, dtypes in found.items() if job.dtype not in dtypes)
        for lead in fresh:
            found[lead].add(job.dtype)
        return fresh


def follow(leads: Sequence[Lead], job: Job, ledgers: Sequence[Ledger], until: float) -> None:
    own = {(ledger.subject.target.name, ledger.subject.api): ledger for ledger in ledgers}
    with suppress(Closed):
        for lead in leads:
            found, ledger = ids.decode(lead.case), own.get((lead.target, lead.api))
            case = found.cast(found.precision.name, job.dtype)
            if ledger and len(found.floats) == 1 and job.op.admits(case) and time.monotonic() < until:
                ledger.examine(Judge(job.op, case), None)
