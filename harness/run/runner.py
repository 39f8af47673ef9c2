"""A whole run: every job on every target, and each result into the journal as it comes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layerdiff.deadline import Stopped
from layerdiff.errors import Missing, UsageError
from layerdiff.known.expectations import Expectations, settle
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.reports.store import folder
from layerdiff.reports.store.errors import WriteError
from layerdiff.reports.store.journal import JobRecord, Journal, Opening
from layerdiff.search.cross_dtype import Leads
from layerdiff.search.job import Job
from layerdiff.targets.subject import capabilities_of

from . import interrupts, reach
from .backlog import Assignment, Backlog
from .executors import JobExecutor
from .lanes import Lanes, Queues
from .scope import Scope
from .station import Ready, misfit, task_of

Progress = Callable[[int, int, str, str], None]  # done, total, their unit, and what is going on

POLL = 1.0  # seconds between two checks that the executor is still there
WRITING = 1.5  # how long it takes to end the targets and write a small report, in units of this process's start


class Ending(NamedTuple):
    run: Run
    finished: bool  # False if --resume would do more


def run(
    opening: Opening,
    scope: Scope,
    expectations: Expectations,
    executor: JobExecutor,
    journal: Journal,
    clock: float,
    progress: Progress,
) -> Ending:
    """Do the jobs that the journal lacks. Ctrl-C ends the run early, with what was found.

    `clock` is the monotonic time at which this process began.
    """
    asked, contents = opening.run, journal.contents
    starting, clock = time.monotonic() - clock, clock - contents.seconds
    earlier = [one for source in expectations.sources if source.run for one in source.run.reached]
    ops = [op for op in scope.ops if any(op.name not in target.lacks for target in asked.targets)]
    planner = scope.planner(ops, asked.dtypes, asked.seed, asked.shard)
    share = planner.share()
    work = _Work(executor, journal, expectations, clock, *_deadlines(clock, scope.budget, starting))
    interrupted = halted = False
    targets: list[TargetRecord] = []

    def report(text: str) -> None:
        if scope.budget:
            progress(round(min(time.monotonic() - clock, scope.budget)), round(scope.budget), "s", text)
        else:
            progress(len(contents.done), len(share), "jobs", text)

    try:
        if not contents.entries:  # so that even a run which is killed while its targets start can go on
            folder.record(journal, opening)
        report("starting the frameworks")
        # A run that goes on must have the targets that it began with, however little time is left.
        patience = max(work.until - time.monotonic(), 0) if scope.budget and not contents.entries else None
        targets = _admitted(executor.start(patience), opening, journal)
        served = [job for job in share if any(job.op.name not in target.lacks for target in targets)]
        try:
            queues = [
                (lane, planner.queue(served, len(targets), reach.least_reached(earlier, served, lane)))
                for lane in _first_lanes(targets, scope)
            ]
            for job in work.run(queues, targets, served):
                report(job.op.name)
        except (Missing, WriteError) as error:
            work.problems.append(str(error))
            halted = True
    except KeyboardInterrupt:
        interrupted = True
    finally:
        interrupts.ignore()  # the run is ending anyway, and must get to save what it found
        executor.close()
    work.salvage()
    stopped = interrupted or halted
    result = contents.run()
    result = replace(
        result,
        seconds=round(time.monotonic() - clock, 1),
        interrupted=interrupted,
        problems=(*result.problems, *work.problems),
        notes=(*result.notes, *scope.left_out(ops)),
    )
    if scope.budget and not stopped:
        due = [job for job in share if job.place not in work.failed]
        done = {target.name: contents.done_by(target.name) for target in targets}
        result = replace(result, notes=(*result.notes, *reach.untried(share, targets, done)))
        result = replace(
            reach.with_unexplained(result, contents.entries.values()),
            unreached=tuple(reach.unreached(result, due, targets, done)),
            reached=reach.reached(earlier, done),
        )
    finished = not stopped and (bool(scope.budget) or not work.failed)
    return Ending(settle(result, result.rechecks, expectations), finished)


def _admitted(ready: Ready, opening: Opening, journal: Journal) -> list[TargetRecord]:
    """The targets that take jobs. A run that goes on must have the same ones as it began with."""
    if not journal.contents.entries:
        started = {record.name: record for record in ready.targets}
        records = tuple(replace(started.get(record.name, record), lacks=record.lacks) for record in opening.run.targets)
        run = replace(opening.run, targets=records, problems=ready.problems)
        folder.record(journal, replace(opening, run=run, started=tuple(started)))
    stored = journal.contents.opening or opening
    targets = [record for record in stored.run.targets if record.name in stored.started]
    if reason := misfit(ready, targets):
        error = UsageError if {record.name for record in ready.targets} >= set(stored.started) else Missing
        raise error(f"cannot resume {journal.path.parent}, since its targets have changed. Now: {reason}")
    return targets


def _first_lanes(targets: Sequence[TargetRecord], scope: Scope) -> list[list[TargetRecord]]:
    """Under a budget, a target whose first compilation would already hold up the others starts in a lane of its own."""
    slow = [one for one in targets if scope.budget and capabilities_of(one).compiles in ("slowly", "types")]
    return list(filter(None, ([one for one in targets if one not in slow], *([one] for one in slow))))


def _deadlines(clock: float, budget: float | None, starting: float) -> tuple[float, float]:
    """When to stop drawing cases, and when to stop shrinking too, so that the report is written in time.

    The seconds that this process took in `starting` tell how slow the machine is just now.
    """
    if budget is None:
        return math.inf, math.inf
    end = clock + budget - min(WRITING * starting + min(0.015 * budget, 30), budget / 3)
    return end - min(0.08 * budget, 15), end


@dataclass
class _Work:
    """The jobs in flight."""

    executor: JobExecutor
    journal: Journal
    expectations: Expectations
    clock: float
    until: float
    end: float
    running: dict[Future[JobRecord], Assignment] = field(default_factory=dict)
    failed: set[tuple[str, str]] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    leads: Leads = field(default_factory=Leads)
    lanes: Lanes | None = None
    backlog: Backlog | None = None

    def run(self, queues: Queues, targets: Sequence[TargetRecord], share: Sequence[Job]) -> Iterator[Job]:
        """Gives each job as it ends."""
        contents, rounds = self.journal.contents, self.until < math.inf

        def is_open(job: Job, target: TargetRecord) -> bool:
            return job.place not in self.failed and job.op.name not in target.lacks

        def due(job: Job, target: TargetRecord) -> bool:
            return is_open(job, target) and target.name not in contents.done.get((*job.place, job.seed), ())

        if rounds and self.executor.stations:
            self.backlog = Backlog(time.monotonic(), self.until, self.executor.stations)
        lanes = self.lanes = Lanes(
            queues, due, self.executor.has_room, budget=self.until - time.monotonic(), backlog=self.backlog
        )
        for entry in contents.entries.values():
            self.leads.add(entry.findings if entry.finished else ())
        while time.monotonic() < self.until:
            lanes.retire(lambda target: any(is_open(job, target) for job in share))
            if len(self.running) < self.executor.capacity() and (one := lanes.next(self.running.values())):
                task = task_of(one.job, targets, self.expectations, self.until - time.monotonic())
                task = replace(task, leads=self.leads.take(*one), takers=one.targets if rounds else ())
                self.running[self.executor.submit(task)] = one
            elif self.running:
                yield from self._next_to_end()
            else:
                break
        while self.running and self._in_time():
            yield from self._next_to_end()

    def salvage(self) -> None:
        """With their targets closed, the jobs in flight have given what they had found."""
        for future in [future for future in self.running if future.done() and not future.cancelled()]:
            try:
                if not isinstance(future.exception(), Stopped):
                    self._collect(future)
            except WriteError as error:
                self.problems = list(dict.fromkeys([*self.problems, str(error)]))

    def _in_time(self) -> bool:
        return time.monotonic() < self.end

    def _next_to_end(self) -> Iterator[Job]:
        ended = wait(self.running, min(max(self.end - time.monotonic(), 0), POLL), FIRST_COMPLETED).done
        self.executor.capacity()
        return map(self._collect, ended)

    def _collect(self, future: Future[JobRecord]) -> Job:
        job = self.running[future].job
        if future.cancelled():
            raise Missing("the Dask scheduler was lost or restarted")
        if error := future.exception():  # one job's failure must not lose the others' findings
            self.problems.append(f"{job.op.name} in {job.dtype} was not finished: {type(error).__name__}: {error}")
            self.failed.add(job.place)
        else:
            folder.record(self.journal, replace(future.result(), seconds=round(time.monotonic() - self.clock, 1)))
            self.leads.add(future.result().findings)
            if self.backlog:
                self.backlog.note(job, future.result())
            if self.lanes:
                self.lanes.charge(future.result().busy)
        return self.running.pop(future).job
