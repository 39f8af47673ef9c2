"""Before a job draws cases, it replays those of earlier runs: their witnesses, and the cases that passed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace

from layerdiff import deadline
from layerdiff.adapters.chain import JOIN
from layerdiff.cases.model.dtypes import INTEGER
from layerdiff.effort import EIGHTHS
from layerdiff.explain.scene import Scene
from layerdiff.explain.triggering import Cover, covering
from layerdiff.judge.filled_case import FilledCase
from layerdiff.known.entry import AppliedEntry
from layerdiff.known.expectations import Expectations, replayed
from layerdiff.known.fault import Fault
from layerdiff.known.regressions import Replay
from layerdiff.reports.model.causes import Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness, merged
from layerdiff.reports.model.run import Recheck
from layerdiff.repro.load import load_case
from layerdiff.search.job import Job
from layerdiff.search.record import JobResult, Record
from layerdiff.search.search import search
from layerdiff.targets.choice import apis
from layerdiff.targets.subject import Subject


class Replays:
    """Of one subject, op and dtype. They are made once, however many rounds a run has."""

    def __init__(self, record: Record) -> None:
        self.record, self._made = record, False
        self.rechecks: list[Recheck] = []
        self.findings: list[Finding] = []

    def make(self, job: Job, expected: Expectations, load: Callable[[str], FilledCase]) -> Iterator[Scene]:
        """`expected` is the share of the job's op."""
        if self._made or not expected:
            return
        self._made, record, dtypes = True, self.record, _dtypes(job)
        ops = {entry.op for source in expected.sources for entry in source.entries}
        deciding: list[AppliedEntry] = []
        for op, subject in _subjects(job.op.name, record.subject, sorted(ops), record.hunted):
            scenes, applied, covers = self._witnesses(subject, op, dtypes, expected)
            if subject is record.subject:
                record.reporter.seen.known, deciding = covers, applied
            yield from scenes
        subject = record.subject
        erratic = [
            clause for one in deciding if Trait.ERRATIC in shared_traits(one.entry.cause) for clause in one.trigger
        ]
        witnessed = {*(done.case for done in self.rechecks), *(case for one in deciding for case in one.entry.lost)}
        replay = Replay(subject, record.passes, witnessed, erratic, load, screens=job.effort.real < EIGHTHS)
        for source in expected.sources:
            for finding, scene in replay.regressions(source.passed(subject.target, subject.api, job.op.name, dtypes)):
                self.findings.append(finding)
                yield scene

    def _witnesses(
        self, subject: Subject, op: str, dtypes: Container[str], expected: Expectations
    ) -> tuple[list[Scene], list[AppliedEntry], list[Cover]]:
        """The scenes of those that still fail, the entries that decide what is known, and what those cover."""
        target, api = subject.target, subject.api
        applying = [
            [one if one.entry.dtype in dtypes else replace(one, fault=None) for one in source.applying(target, api, op)]
            for source in expected.sources
        ]
        done = deadline.collected(replayed(subject, [applied for own in applying for applied in own]))
        rechecks = {one.recheck.key: one.recheck for one in done}
        shown = {one.recheck.key: one.finding.causes[0] for one in done if one.finding}
        deciding = [applied.after(rechecks.get(applied.entry.key), target, api) for applied in applying[0]]
        covers = [_cover(applied, shown.get(applied.entry.key)) for applied in deciding if applied.trigger]
        unchanged = {applied.entry.key: not applied.change for applied in deciding if applied.fault}
        for recheck, found, _ in done:
            self.rechecks.append(recheck)
            if found:
                # A first mark, so that merging keeps a witness that is not known beside one that is.
                witness = replace(found.causes[0], count=1)
                known = unchanged.get(recheck.key, bool(covering(covers, Fault.of(found, witness).facts(witness.case))))
                self.findings.append(replace(found, causes=(replace(witness, status="known" if known else ""),)))
        return [one.scene for one in done if one.scene], deciding, covers


def _cover(applied: AppliedEntry, shown: Witness | None) -> Cover:
    """An entry that has no trigger of its own takes the one that its replay has found."""
    if shown and shown.trigger and not applied.entry.trigger and not applied.change:
        return Cover(shown.trigger, shown.defect, shown.root)
    return Cover(applied.trigger, applied.entry.defect, applied.entry.root)


def after_replays(
    job: Job, replays: Sequence[Replays], expected: Expectations, bystanders: Sequence[Subject] = ()
) -> JobResult:
    """Do the job, and add what the replays have shown."""
    load = functools.cache(load_case)  # so that the subjects share each case's reference
    scenes = deadline.collected(scene for own in replays for scene in own.make(job, expected, load))
    load.cache_clear()
    result = search(job, [own.record for own in replays], bystanders=bystanders)
    for scene in (*scenes, *result.scenes):
        for record in (own.record for own in replays if own.record.subject is scene.subject):
            record.passes.guard(job.op, scene.witness)
    rechecks = tuple(recheck for own in replays for recheck in own.rechecks)
    if found := [finding for own in replays for finding in own.findings]:
        result = replace(result, findings=tuple(merged([*found, *result.findings])))
    return replace(result, rechecks=rechecks, scenes=(*scenes, *result.scenes))


def _dtypes(job: Job) -> set[str]:
    return {job.dtype, INTEGER} if job.integers or job.op.discrete else {job.dtype}


def _subjects(own: str, subject: Subject, ops: Iterable[str], hunted: Container[str]) -> Iterator[tuple[str, Subject]]:
    """The job's own, then those of the chains that begin with its op and were not drawn, if the run has their links."""
    yield own, subject
    for op in ops:
        if op != own and op not in hunted and all(link in hunted for link in op.split(JOIN)):
            routes = apis(subject.target.adapter, op)
            yield from ((op, replace(subject, api=api)) for api in routes if api.partition(JOIN)[0] == subject.api)
