"""A station: a run's targets in one process, which does jobs on them. A local run has one, and so has a Dask worker."""

from __future__ import annotations

import math
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from . import grace, illustration
from .adapters.process import Closed, Limits
from .adapters.registry import routes
from .adapters.switches import switches
from .cases.draw import Narrowing
from .expected import Expectations, work
from .leads import Lead, follow
from .ledger import Ledger
from .measure import NUMERIC
from .plan import Job
from .reports.combine import target_difference
from .reports.exhibit import Exhibit
from .reports.journal import Entry
from .reports.run import Passed, TargetRecord, Tried
from .reports.tried import joined
from .scenes import Scene, collecting
from .selection import find_op, on_device
from .subject import Subject
from .targets import Target, started
from .tried import tried_text


@dataclass(frozen=True)
class Setup:
    """What all jobs of a run share. Like a task, it is plain data, so that it can cross to another machine."""

    records: tuple[TargetRecord, ...]  # from the user's own command line and configuration
    ops: frozenset[str]
    limits: Limits
    reference_device: str
    rounds: bool  # whether an op and dtype get several jobs


@dataclass(frozen=True)
class Task:
    op: str
    job: Mapping[str, Any]  # the job's other fields
    targets: tuple[TargetRecord, ...]  # as they started. What a finding says depends on the others, so it takes all.
    expectations: Expectations  # this op's share
    seconds: float  # for drawing cases
    leads: tuple[Lead, ...] = ()


@dataclass(frozen=True)
class Ready:
    targets: tuple[TargetRecord, ...]  # those that started, as they may be stored
    problems: tuple[str, ...]


class Unfit(Exception):
    """A station's targets are not those that the run began with."""


def task_of(job: Job, targets: Sequence[TargetRecord], expectations: Expectations, seconds: float) -> Task:
    plain = {field.name: getattr(job, field.name) for field in fields(job) if field.name not in ("op", "narrowing")}
    return Task(job.op.name, plain, tuple(targets), expectations.share(job.op.name), seconds)


def storable(record: TargetRecord) -> TargetRecord:
    """A configured environment may hold secrets."""
    return replace(record, env=switches(record.env))


def misfit(ready: Ready, wanted: Sequence[TargetRecord]) -> str:
    """Why these targets cannot stand in for those, if they cannot."""
    have = {record.name: record for record in ready.targets}
    if any(record.name not in have for record in wanted):
        return "; ".join(ready.problems)
    return next(filter(None, (target_difference(have[record.name], record) for record in wanted)), "")


def _tried(job: Job, ledgers: Sequence[Ledger]) -> Iterator[Tried]:
    for ledger in ledgers:
        lists = tried_text(ledger.varied, [job.op])
        yield Tried(ledger.subject.target.name, {title: tuple(items) for title, items in lists.items()})


def _passed(job: Job, ledgers: Sequence[Ledger], scenes: Iterable[Scene], until: float) -> tuple[Passed, ...]:
    """With the cases beside each witness, unless an earlier run has handed those on."""
    passes = {ledger.subject: ledger.passes for ledger in ledgers}
    handed_on = {done.case for x in ledgers if any(x.passes.again.values()) for done, _ in x.replays or ()}
    with suppress(Closed):
        for scene in scenes:
            own, witness = passes.get(scene.subject), scene.witness
            old = handed_on and (witness.case in handed_on or witness.status == "known")
            if own and witness.measure.symptom in NUMERIC and not old and time.monotonic() < until:
                own.surround(scene.subject, scene.judge)
    return tuple(one for subject, own in passes.items() for one in own.stored(subject, job.op.name))


class Station:
    """Safe to share between threads, if no two work on one op and dtype."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._stack, self._starting = ExitStack(), threading.Lock()
        self._ready: Ready | None = None
        self._targets: dict[str, Target] = {}
        self._closed, self._last_moment = False, math.inf
        # Only between the rounds of a budget, so that a finding is shrunk once.
        self._ledgers: dict[tuple[str, str], list[Ledger]] = {}
        self._exhibits: dict[tuple[str, str], tuple[Exhibit, ...]] = {}
        self._series = uuid.uuid4().hex[:8] if setup.rounds else ""

    def start(self) -> Ready:
        """Start the targets, unless that has been done."""
        with self._starting:
            if self._ready is None and not self._closed:
                for record in self._setup.records:  # it parses source, which two threads cannot do in Python 3.11
                    routes(record.adapter)
                problems: list[str] = []
                targets = self._stack.enter_context(started(self._setup.records, problems, self._setup.limits))
                self._targets = {target.record.name: target for target in targets}
                self._ready = Ready(tuple(storable(target.record) for target in targets), tuple(problems))
            if self._closed or self._ready is None:  # `close` may have come before there was anything to close
                self._stack.close()
                raise Closed
            return self._ready

    def work(self, task: Task) -> Entry:
        """If the station is closed meanwhile, the entry has what was found until then."""
        until = time.monotonic() + task.seconds
        if reason := misfit(self.start(), task.targets):
            raise Unfit(reason)
        (op,) = on_device([find_op(task.op)], self._setup.reference_device)
        job = Job(op=op, narrowing=Narrowing(), **task.job)

        def subjects(name: str) -> list[Subject]:
            return [subject for record in task.targets for subject in self._targets[record.name].subjects(name)]

        ledgers = self._ledgers.get(job.place) or [Ledger(subject, self._setup.ops) for subject in subjects(op.name)]
        if self._setup.rounds:
            self._ledgers[job.place] = ledgers
        with grace.ending(lambda: time.monotonic() > self._last_moment), collecting() as scenes:
            follow(task.leads, job, ledgers, until)
            result = work(job, ledgers, task.expectations, until=until)
            passed = _passed(job, ledgers, scenes.values(), until)
            tallies = illustration.measured(job, ledgers, result, until)
            panel = illustration.panel(job, len(self._setup.ops), subjects, until)
            exhibits = illustration.exhibited(result, scenes, self._exhibits.get(job.place, ()), panel)
        if self._setup.rounds:
            self._exhibits[job.place] = exhibits
        finished = self._setup.rounds or not self._closed  # the clock may cut any round short
        shown = tallies, result.findings, result.rechecks
        entry = Entry(op.name, job.dtype, job.seed, *shown, self._series, finished, job.glance, exhibits=exhibits)
        cut = self._closed or time.monotonic() >= until
        return replace(entry, cut=cut, tried=joined(_tried(job, ledgers)), passed=passed, notes=tuple(self._flukes()))

    def _flukes(self) -> Iterator[str]:
        for name, target in self._targets.items():
            for worker in (target.worker, *(twin for _, _, twin in target.baselines)):
                for fluke in tuple(worker.flukes):
                    yield f"On {name}, {fluke}. A new worker answered the same call, so this is no finding."

    def close(self) -> None:
        self._closed, self._last_moment = True, time.monotonic() + grace.SECONDS
        self._stack.close()
