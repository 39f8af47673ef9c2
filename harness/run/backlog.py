"""In a scant budget the first round only finds failures. This keeps it on time, and then has them explained."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layerdiff.cases.model.dtypes import FLOAT8
from layerdiff.reports.analysis.impact import impact_of
from layerdiff.reports.model.defect import Impact, Member
from layerdiff.reports.store.journal import JobRecord
from layerdiff.search.job import Depth, Job
from layerdiff.search.policy import BY_INTEREST, EXPLAINING, FINDING, GLANCING, OWN_SHARE

_IMPACTS = tuple(Impact)
MINOR = len(_IMPACTS)  # the rank of failures that can be no major finding


class Assignment(NamedTuple):
    job: Job
    targets: tuple[str, ...]


class _Debt(NamedTuple):
    job: Job
    rank: int


@dataclass
class Backlog:
    """The times are those of `time.monotonic`. `stations` work side by side."""

    start: float
    until: float
    stations: int
    _debts: dict[tuple[str, str, str], _Debt] = field(default_factory=dict)  # by op, dtype and target

    def paced(self, job: Job) -> Job:
        """A job of the first round, with its share of the time for that round."""
        if not (job.glance and job.hasty):
            return job
        end = self.until if job.dtype in FLOAT8 else self._after(GLANCING)
        seconds = (end - time.monotonic()) * self.stations / job.left
        return replace(job, allowance=max(seconds, 0) * OWN_SHARE, explains="none")

    @property
    def is_pressing(self) -> bool:
        """Whether major failures now come before the rest of the first round."""
        return time.monotonic() > self._after(FINDING)

    def note(self, job: Job, record: JobRecord) -> None:
        for target in record.targets:
            self._debts.pop((*job.place, target), None)
            if target in record.unexplained:
                own = (Member(one, one.causes[0]) for one in record.findings if one.target == target)
                ranks = [_IMPACTS.index(impact_of(member)) for member in own if job.explains == "none"]
                self._debts[(*job.place, target)] = _Debt(job, min(ranks, default=MINOR))

    def take(self, targets: Collection[str], busy: Collection[str], *, minors: bool) -> Assignment | None:
        """The worst of an op that is not `busy`. An op's dtypes go one by one, since each builds on the last."""
        own = {key: debt for key, debt in self._debts.items() if key[2] in targets and key[0] not in busy}
        if not own:
            return None
        job, rank = min(own.values(), key=lambda debt: (debt.rank, BY_INTEREST.index(debt.job.dtype)))
        if rank == MINOR and not minors:
            return None
        names = tuple(
            x for x in targets if (debt := own.get((*job.place, x))) and (debt.rank < MINOR) == (rank < MINOR)
        )
        for name in names:
            del self._debts[(*job.place, name)]
        majors = {(op, target) for (op, _, target), debt in self._debts.items() if debt.rank < MINOR}
        seconds = (self.until - time.monotonic()) * self.stations / (2 * len(majors) + 1)
        allowance = min(max(seconds, EXPLAINING[0]), EXPLAINING[1])
        explains: Depth = "major" if rank < MINOR else "all"
        return Assignment(replace(job, cases=0, glance=False, allowance=allowance, explains=explains), names)

    def _after(self, share: float) -> float:
        return self.start + share * (self.until - self.start)
