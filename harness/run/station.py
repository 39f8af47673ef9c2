"""A station: a run's targets in one process, which does jobs on them. A local run has one, and so has a Dask worker."""

from __future__ import annotations

import math
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from layerdiff import deadline
from layerdiff.adapters.client.worker import Limits
from layerdiff.adapters.discovery.registry import routes
from layerdiff.adapters.switches import switches
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.deadline import Deadline, Stopped
from layerdiff.explain.scene import Scene
from layerdiff.known.expectations import Expectations
from layerdiff.parsing.selection import find_op, on_device
from layerdiff.reports.analysis.combine import target_difference
from layerdiff.reports.analysis.tried import joined
from layerdiff.reports.model.exhibit import Exhibit, Key
from layerdiff.reports.model.run import TargetRecord, Tried
from layerdiff.reports.store.journal import JobRecord
from layerdiff.search.cross_dtype import Lead, follow
from layerdiff.search.job import Job
from layerdiff.search.record import Record
from layerdiff.search.tried import tried_text
from layerdiff.targets.subject import Subject
from layerdiff.targets.workers import Target, started

from . import illustration
from .replays import Replays, after_replays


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
    takers: tuple[str, ...] = ()  # the targets that get the job, if not all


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


def _tried(job: Job, records: Sequence[Record]) -> Iterator[Tried]:
    for record in records:
        lists = tried_text(record.counts.varied, [job.op])
        yield Tried(record.subject.target.name, {title: tuple(items) for title, items in lists.items()})


class Station:
    """Safe to share between threads, if no two work on one op, dtype and target."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._stack, self._starting = ExitStack(), threading.Lock()
        self._ready: Ready | None = None
        self._targets: dict[str, Target] = {}
        self._ended = math.inf
        # Only between the rounds of a budget, so that a finding is shrunk once.
        self._replays: dict[tuple[str, str, str], list[Replays]] = {}
        self._exhibits: dict[tuple[str, str, str], list[Exhibit]] = {}
        self._charged = defaultdict[str, float](float)
        self._series = uuid.uuid4().hex[:8] if setup.rounds else ""

    def start(self, patience: float | None = None) -> Ready:
        """Start the targets, unless that has been done."""
        with self._starting:
            if self._ready is None and not self._closed:
                for record in self._setup.records:  # it parses source, which two threads cannot do in Python 3.11
                    routes(record.adapter)
                problems: list[str] = []
                targets = self._stack.enter_context(
                    started(self._setup.records, problems, self._setup.limits, patience=patience)
                )
                self._targets = {target.record.name: target for target in targets}
                self._charged.update({name: target.worker.busy for name, target in self._targets.items()})
                self._ready = Ready(tuple(storable(target.record) for target in targets), tuple(problems))
            if self._closed or self._ready is None:  # `close` may have come before there was anything to close
                self._stack.close()
                raise Stopped
            return self._ready

    def work(self, task: Task) -> JobRecord:
        """If the station is closed meanwhile, the record has what was found until then."""
        limit = Deadline(time.monotonic() + task.seconds, lambda: self._ended)
        if reason := misfit(self.start(), task.targets):
            raise Unfit(reason)
        (op,) = on_device([find_op(task.op)], self._setup.reference_device)
        job = Job(op=op, narrowing=Narrowing(), **task.job)

        def subjects(name: str) -> list[Subject]:
            targets = (self._targets[record.name] for record in task.targets)
            return [subject for target in targets for subject in target.subjects(name, back_ends=not job.quick)]

        everyone = subjects(op.name)
        keys = [(*job.place, name) for name in task.takers or (record.name for record in task.targets)]
        kept, shown_before = (self._replays, self._exhibits) if self._setup.rounds else ({}, {})
        for key in (key for key in keys if key not in kept):
            kept[key] = [Replays(Record(op, one, self._setup.ops)) for one in everyone if one.target.name == key[-1]]
        replays = [own for key in keys for own in kept[key]]
        records = [own.record for own in replays]
        bystanders = [one for one in everyone if (*job.place, one.target.name) not in keys and not one.slow]
        with limit.applied(), np.errstate(all="ignore"):  # NaN and overflow are what it looks for
            deadline.attempt(follow, task.leads, job, records)
            result = after_replays(job, replays, task.expectations, bystanders)
            scenes: dict[Key, Scene] = {}
            for scene in result.scenes:
                scenes.setdefault(scene.key, scene)
            tallies = illustration.measured(job, records, result)
            panel = illustration.panel(job, len(self._setup.ops), subjects)
            earlier = [one for key in keys for one in shown_before.get(key, ())]
            exhibits = illustration.exhibited(result, scenes, earlier, panel)
        shown_before.update({key: [one for one in exhibits if one.target == key[-1]] for key in keys})
        # The clock may cut any round short. A job that only explains is no part of one.
        finished = bool(job.cases) and (self._setup.rounds or not self._closed)
        shown = tallies, result.findings, result.rechecks
        return JobRecord(
            op.name,
            job.dtype,
            job.seed,
            *shown,
            self._series,
            finished,
            job.glance,
            exhibits=exhibits,
            cut=limit.is_late,
            tried=joined(_tried(job, records)),
            passed=tuple(one for record in records for one in record.passes.stored(record.subject, op.name)),
            notes=tuple(note for target in self._targets.values() for note in target.notes()),
            targets=task.takers,
            unexplained=result.unexplained,
            busy=self._busy() if self._setup.rounds else {},
        )

    def _busy(self) -> dict[str, float]:
        """Since it was last asked."""
        with self._starting:
            now = {name: target.worker.busy for name, target in self._targets.items()}
            since = {name: round(seconds - self._charged[name], 3) for name, seconds in now.items()}
            self._charged.update(now)
        return since

    @property
    def _closed(self) -> bool:
        return self._ended < math.inf

    def close(self) -> None:
        self._ended = min(self._ended, time.monotonic())
        self._stack.close()
