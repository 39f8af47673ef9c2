"""A whole run: every job on every target."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version

from .cases.dtypes import DTYPES
from .hunt import hunt
from .ledger import Ledger, Result
from .plan import Job, jobs, rounds
from .reports.finding import merged
from .reports.run import Run, TargetRecord
from .scope import Scope
from .targets import Target, apis, started

Progress = Callable[[int, int, str, str], None]  # done, total, their unit, and what is going on


def run(
    records: Sequence[TargetRecord],
    scope: Scope,
    dtypes: Sequence[str],
    *,
    seed: int,
    threads: int,
    clock: float,
    progress: Progress,
) -> Run:
    """`clock` is the monotonic time at which the budget began. Ctrl-C ends the run early, with what was found."""
    began = datetime.now(UTC)
    names = [op.name for op in scope.ops]
    lacks = {record.name: tuple(sorted(op for op in names if not apis(record.adapter, op))) for record in records}
    ops = [op for op in scope.ops if any(op.name not in lacking for lacking in lacks.values())]
    # Ops with many tensors take longest. Started last, they would leave the other threads idle at the end.
    counted_jobs = [replace(job, quick=scope.quick) for op in ops for job in jobs(op, dtypes, scope.cases, seed)]
    counted_jobs.sort(key=lambda job: -len(job.op.definition.tensors))
    work = _Work(frozenset(names), threads, *_deadlines(clock, scope.budget))
    targets: list[Target] = []
    interrupted = False

    def report(done: int, text: str) -> None:
        if scope.budget:
            progress(round(min(time.monotonic() - clock, scope.budget)), round(scope.budget), "s", text)
        else:
            progress(done, len(counted_jobs), "jobs", text)

    # The targets do their work in processes of their own, so threads are enough to keep them all busy.
    with ThreadPoolExecutor(threads) as pool:
        try:
            report(0, "starting the frameworks")
            with started(records, work.problems) as targets:
                queue = (rounds(ops, dtypes, seed) if scope.budget else counted_jobs) if targets else ()
                for done, job in enumerate(work.run(pool, queue, targets), 1):
                    report(done, job.op.name)
        except KeyboardInterrupt:
            interrupted = True
    work.collect(list(work.running))  # with their workers closed, they have given what they had found
    order = sorted(work.results, key=lambda key: (names.index(key[0]), DTYPES.index(key[1])))
    results = [work.results[key] for key in order]
    versions = {target.record.name: target.record for target in targets}
    return Run(
        seed=seed,
        cases_per_op=scope.cases,
        version=version("layerdiff"),
        started=began.isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - clock, 1),
        targets=tuple(replace(versions.get(record.name, record), lacks=lacks[record.name]) for record in records),
        ops=tuple(names),
        dtypes=tuple(dtypes),
        tallies=tuple(tally for result in results for tally in result.tallies),
        findings=tuple(merged(finding for result in results for finding in result.findings)),
        interrupted=interrupted,
        problems=tuple(work.problems),
        budget=scope.budget,
        notes=tuple(scope.left_out(ops, dtypes, None if interrupted else work.done)),
    )


def _deadlines(clock: float, budget: float | None) -> tuple[float, float]:
    """When to stop drawing cases, and when to stop shrinking too, so that the report is written in time."""
    if budget is None:
        return math.inf, math.inf
    return clock + budget - min(0.1 * budget, 20), clock + budget - min(0.02 * budget, 5)


@dataclass
class _Work:
    """The jobs in flight, and for each op and dtype what its jobs have shown."""

    ops: frozenset[str]
    threads: int
    until: float
    end: float
    running: dict[Future[Result], Job] = field(default_factory=dict)
    ledgers: dict[tuple[str, str], list[Ledger]] = field(default_factory=dict)
    results: dict[tuple[str, str], Result] = field(default_factory=dict)
    failed: set[tuple[str, str]] = field(default_factory=set)
    done: list[Job] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def run(self, pool: ThreadPoolExecutor, queue: Iterable[Job], targets: Sequence[Target]) -> Iterator[Job]:
        """Gives each job as it ends. Two on one op and dtype never overlap, since they share their ledgers."""
        for job in queue:
            key = _place(job)
            while self._in_time() and (len(self.running) >= self.threads or key in map(_place, self.running.values())):
                yield from self._next_to_end()
            if time.monotonic() >= self.until or (key in self.failed and self.failed == self.ledgers.keys()):
                break
            if key not in self.ledgers:
                subjects = (subject for target in targets for subject in target.subjects(job.op.name))
                self.ledgers[key] = [Ledger(subject, self.ops) for subject in subjects]
            if not self.ledgers[key]:  # the target that has the op did not start
                self.failed.add(key)
            if key not in self.failed:
                self.running[pool.submit(hunt, job, self.ledgers[key], until=self.until)] = job
        while self.running and self._in_time():
            yield from self._next_to_end()

    def collect(self, futures: Iterable[Future[Result]]) -> list[Job]:
        ended = []
        for future in futures:
            job = self.running[future]
            if error := future.exception():  # one job's failure must not lose the others' findings
                self.problems.append(f"{job.op.name} in {job.dtype} was not finished: {type(error).__name__}: {error}")
                self.failed.add(_place(job))
            else:
                self.results[_place(job)] = future.result()
                self.done.append(job)
            ended.append(self.running.pop(future))
        return ended

    def _in_time(self) -> bool:
        return time.monotonic() < self.end

    def _next_to_end(self) -> list[Job]:
        timeout = None if math.isinf(self.end) else max(self.end - time.monotonic(), 0)
        return self.collect(wait(self.running, timeout, FIRST_COMPLETED).done)


def _place(job: Job) -> tuple[str, str]:
    return job.op.name, job.dtype
