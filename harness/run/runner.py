"""A whole run: every job on every target, and each result into the journal as it comes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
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

from . import interrupts
from .executors import JobExecutor
from .scope import Scope, unreached
from .station import Ready, misfit, task_of

Progress = Callable[[int, int, str, str], None]  # done, total, their unit, and what is going on

POLL = 1.0  # seconds between two checks that the executor is still there
WAITING = 8  # jobs that later ones may overtake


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
    clock -= contents.seconds
    ops = [op for op in scope.ops if any(op.name not in target.lacks for target in asked.targets)]
    planner = scope.planner(ops, asked.dtypes, asked.seed, asked.shard)
    share = planner.share()
    work = _Work(executor, journal, expectations, clock, *_deadlines(clock, scope.budget))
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
        targets = _admitted(executor.start(), opening, journal)
        served = [job for job in share if any(job.op.name not in target.lacks for target in targets)]
        try:
            for job in work.run(planner.queue(served, len(targets)), targets, len(served)):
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
        notes=(*result.notes, *scope.left_out(ops, share, None if stopped else contents.done)),
    )
    if scope.budget and not stopped:
        due = [job for job in share if job.place not in work.failed]
        result = replace(result, unreached=tuple(unreached(result, due, targets, contents.whole)))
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


def _deadlines(clock: float, budget: float | None) -> tuple[float, float]:
    """When to stop drawing cases, and when to stop shrinking too, so that the report is written in time."""
    if budget is None:
        return math.inf, math.inf
    return clock + budget - min(0.1 * budget, 20), clock + budget - min(0.02 * budget, 5)


@dataclass
class _Work:
    """The jobs in flight."""

    executor: JobExecutor
    journal: Journal
    expectations: Expectations
    clock: float
    until: float
    end: float
    running: dict[Future[JobRecord], Job] = field(default_factory=dict)
    failed: set[tuple[str, str]] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    leads: Leads = field(default_factory=Leads)

    def run(self, queue: Iterable[Job], targets: Sequence[TargetRecord], places: int) -> Iterator[Job]:
        """Gives each job as it ends. Two on one op and dtype never overlap, since they may share their records."""
        jobs = (job for job in queue if (*job.place, job.seed) not in self.journal.contents.done)
        waiting: list[Job] = []
        while time.monotonic() < self.until and len(self.failed) < places:
            if len(self.running) < self.executor.capacity() and (job := self._next_free(waiting, jobs)):
                task = task_of(job, targets, self.expectations, self.until - time.monotonic())
                self.running[self.executor.submit(replace(task, leads=self.leads.take(job)))] = job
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

    def _next_free(self, waiting: list[Job], jobs: Iterator[Job]) -> Job | None:
        """The first whose op and dtype are free. A few may wait for theirs, so that one slow job idles no core."""
        busy = {job.place for job in self.running.values()}
        while True:
            waiting[:] = [job for job in waiting if job.place not in self.failed]
            if free := next((job for job in waiting if job.place not in busy), None):
                waiting.remove(free)
                return free
            if len(waiting) >= WAITING or (job := next(jobs, None)) is None:
                return None
            waiting.append(job)

    def _in_time(self) -> bool:
        return time.monotonic() < self.end

    def _next_to_end(self) -> Iterator[Job]:
        ended = wait(self.running, min(max(self.end - time.monotonic(), 0), POLL), FIRST_COMPLETED).done
        self.executor.capacity()
        return map(self._collect, ended)

    def _collect(self, future: Future[JobRecord]) -> Job:
        job = self.running[future]
        if future.cancelled():
            raise Missing("the Dask scheduler was lost or restarted")
        if error := future.exception():  # one job's failure must not lose the others' findings
            self.problems.append(f"{job.op.name} in {job.dtype} was not finished: {type(error).__name__}: {error}")
            self.failed.add(job.place)
        else:
            folder.record(self.journal, replace(future.result(), seconds=round(time.monotonic() - self.clock, 1)))
            self.leads.add(future.result().findings)
        return self.running.pop(future)
