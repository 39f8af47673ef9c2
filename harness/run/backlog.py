"""The first round of a budget only finds failures. This keeps it on time, and then has them explained."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layerdiff.reports.analysis.impact import impact_of
from layerdiff.reports.model.defect import Impact, Member
from layerdiff.reports.store.journal import JobRecord
from layerdiff.search.job import Depth, Job
from layerdiff.search.plan import Place
from layerdiff.search.policy import AMPLE, BY_INTEREST, EXPLAINING, FINDING, GLANCING, OWN_SHARE

_IMPACTS = tuple(Impact)
MINOR = len(_IMPACTS)  # the rank of failures that can be no major finding


class Assignment(NamedTuple):
    job: Job
    targets: tuple[str, ...]


class _Debt(NamedTuple):
    job: Job
    rank: int
    findings: int  # the major ones that wait


@dataclass
class Backlog:
    """The times are those of `time.monotonic`. `stations` work side by side."""

    start: float
    until: float
    stations: int
    _debts: dict[tuple[str, str, str], _Debt] = field(default_factory=dict)  # by op, dtype and target

    def paced(self, job: Job) -> Job:
        """A job of the first round, with its share of the time for that round."""
        if not job.glance:
            return job
        end = self.until if job.extra else self._after(GLANCING)
        seconds = (end - time.monotonic()) * self.stations / job.left
        explaining = max(min(seconds * OWN_SHARE, job.explaining / 2), EXPLAINING[0])  # a crash, which cannot wait
        return replace(job, allowance=max(seconds, 0) * OWN_SHARE, explaining=explaining, explains="none")

    @property
    def is_pressing(self) -> bool:
        """Whether major failures now come before the rest of the first round."""
        return time.monotonic() > self._after(FINDING)

    def holds_up(self, job: Job, running: Collection[Job], targets: int) -> bool:
        """Whether it must wait, because the first round and its explanations have work for every worker."""
        early = sum(not one.extra and (one.glance or not one.cases) for one in running)
        return (job.extra or not job.glance) and early >= self.stations * targets

    def note(self, job: Job, record: JobRecord) -> None:
        for target in record.targets:
            self._debts.pop((*job.place, target), None)
            if target in record.unexplained:
                own = (Member(one, one.causes[0]) for one in record.findings if one.target == target)
                ranks = [_IMPACTS.index(impact_of(member)) for member in own if job.explains == "none"]
                self._debts[(*job.place, target)] = _Debt(job, min(ranks, default=MINOR), len(ranks))

    def take(
        self, targets: Collection[str], running: Collection[Job], has_room: Callable[[Place], bool], *, minors: bool
    ) -> Assignment | None:
        """The worst. Each of an op's dtypes builds on the last, so an op that is running waits while others can go."""
        busy, taken = {job.op.name for job in running}, {job.place for job in running}
        own = {
            key: debt
            for key, debt in self._debts.items()
            if key[2] in targets and key[:2] not in taken and has_room(key[:2]) and (minors or debt.rank < MINOR)
        }
        if not own:
            return None
        job, rank, count = min(
            own.values(), key=lambda x: (x.job.op.name in busy, x.rank, BY_INTEREST.index(x.job.dtype))
        )
        names = tuple(
            x for x in targets if (debt := own.get((*job.place, x))) and (debt.rank < MINOR) == (rank < MINOR)
        )
        waiting = sum(debt.findings for debt in self._debts.values())
        # All that wait get half of the time that is left, and one job a quarter of its station's.
        seconds = (self.until - time.monotonic()) * min(self.stations / (2 * waiting + 1), 1 / (4 * count + 1))
        for name in names:
            del self._debts[(*job.place, name)]
        explains: Depth = "major" if rank < MINOR else "all"
        seconds = max(min(seconds, EXPLAINING[1]) if job.leisure < AMPLE else seconds, EXPLAINING[0])
        return Assignment(replace(job, cases=0, glance=False, explaining=seconds, explains=explains), names)

    def _after(self, share: float) -> float:
        return self.start + share * (self.until - self.start)
