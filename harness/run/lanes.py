"""Which job is next, and for which targets.

Targets in one lane share each case's reference. Under a budget, one that would hold up the others gets a lane of its
own, in which it reads the same jobs as far as it can.
"""

from __future__ import annotations

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from layerdiff.reports.model.run import TargetRecord
from layerdiff.search.job import Job

from .backlog import Assignment, Backlog

WAITING = 24  # jobs that later ones may overtake
WAITING_FOR_ROOM = 64  # and more if their station is busy, so that another station can go ahead
WINDOW = 0.05  # of a budget, before which one crash or one slow op could pass for a slow target
BUSY = 0.75  # of the time so far, from which a target's worker is what its lane waits for
IDLE = 0.2  # of that target's load, below which another would gain more than the shared references save

Queues = Sequence[tuple[Sequence[TargetRecord], Iterator[Job]]]  # the lanes at first: their targets and their jobs


@dataclass
class _Lane:
    targets: list[TargetRecord]
    jobs: Iterator[Job]
    waiting: list[Job] = field(default_factory=list)
    glanced: bool = False  # whether it has begun every job of the first round

    def names(self) -> set[str]:
        return {target.name for target in self.targets}


class Lanes:
    """`due` says whether a target still has a job to do, and `has_room` whether its place can start one now.

    Under a `budget` in seconds, a lane may split.
    """

    def __init__(
        self,
        queues: Queues,
        due: Callable[[Job, TargetRecord], bool],
        has_room: Callable[[tuple[str, str]], bool] = lambda place: True,
        *,
        budget: float = math.inf,
        backlog: Backlog | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._lanes = [_Lane(list(targets), jobs) for targets, jobs in queues]
        self._due, self._budget, self._backlog, self._clock = due, budget, backlog, clock
        self._has_room = has_room
        self._load = defaultdict[str, float](float)
        self._since = clock()

    def next(self, running: Collection[Assignment]) -> Assignment | None:
        """From the lane that has the fewest jobs in flight for each of its targets."""

        def crowding(lane: _Lane) -> float:
            return sum(not lane.names().isdisjoint(one.targets) for one in running) / (len(lane.targets) + 1)

        return next(filter(None, (self._of(lane, running) for lane in sorted(self._lanes, key=crowding))), None)

    def retire(self, has_work: Callable[[TargetRecord], bool]) -> None:
        """A budget's jobs have no end, so a lane that can take none of them must go."""
        self._lanes = [lane for lane in self._lanes if any(map(has_work, lane.targets))]

    def charge(self, busy: Mapping[str, float]) -> None:
        """The seconds that each target's worker has been busy since it was last charged."""
        for name, seconds in busy.items():
            self._load[name] += seconds
        if (elapsed := self._clock() - self._since) < WINDOW * self._budget:
            return
        for lane in list(self._lanes):
            slowest = max(lane.targets, key=lambda target: self._load[target.name])
            most, least = self._load[slowest.name], min(self._load[name] for name in lane.names())
            if most >= BUSY * elapsed and least < IDLE * most:
                lane.targets.remove(slowest)
                lane.jobs, own = itertools.tee(lane.jobs)
                self._lanes.append(_Lane([slowest], own, list(lane.waiting), lane.glanced))

    def _of(self, lane: _Lane, running: Collection[Assignment]) -> Assignment | None:
        """What waits to be explained comes after the first round, and before all others."""
        own = [one.job for one in running if not lane.names().isdisjoint(one.targets)]
        backlog, names = self._backlog, [target.name for target in lane.targets]
        due = backlog and (lane.glanced or backlog.is_pressing)
        if backlog and due and (debt := backlog.take(names, own, self._has_room, minors=lane.glanced)):
            return debt
        found = self._free(lane, own)
        return found._replace(job=backlog.paced(found.job)) if found and backlog else found

    def _free(self, lane: _Lane, running: Collection[Job]) -> Assignment | None:
        """The first whose records are free. A few may wait for theirs, so that one slow job idles no core."""
        taken = set(map(_records, running))
        while True:
            placed = [job for job in lane.waiting if self._has_room(job.place)]
            full = len(placed) >= WAITING or len(lane.waiting) >= WAITING_FOR_ROOM
            if free := next((job for job in placed if _records(job) not in taken), None):
                if self._backlog and self._backlog.holds_up(free, running, len(lane.targets)):
                    return None
                lane.waiting.remove(free)
                lane.glanced |= not free.glance or free.left == 1
                if targets := tuple(target.name for target in lane.targets if self._due(free, target)):
                    return Assignment(free, targets)
            elif full or (job := next(lane.jobs, None)) is None:
                return None
            else:
                lane.waiting.append(job)


def _records(job: Job) -> Hashable:
    """In a quick look each job builds on the earlier ones of its op, and the result must not depend on the clock."""
    return job.op.name if job.quick else job.place
