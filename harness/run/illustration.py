"""What a job adds for the report once its findings are made. None of it can change a finding."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from layerdiff import deadline
from layerdiff.explain.scene import Scene
from layerdiff.reports.analysis.defects import defects
from layerdiff.reports.model.exhibit import Exhibit, Key, key_of
from layerdiff.reports.model.run import Tally
from layerdiff.repro.exhibits import Panel
from layerdiff.search.accuracy import sweep
from layerdiff.search.job import Job
from layerdiff.search.record import JobResult, Record
from layerdiff.targets.subject import Subject

FEW_OPS = 12  # a run of so few can afford to compile every witness on every target


def measured(job: Job, records: Sequence[Record], result: JobResult) -> tuple[Tally, ...]:
    """The tallies, with their spreads and curves."""
    ran = {(tally.target, tally.api) for tally in result.tallies if tally.agreed or tally.failed}
    # A glance is too short for a C++ compiler, and a subject that has died would most likely die again.
    fit = [x for x in records if (x.subject.target.name, x.subject.api) in ran and not x.state.deaths]
    swept = [(x.subject, x.counts.accuracy) for x in fit if not (x.subject.slow and job.glance)]
    deadline.attempt(sweep, job.op, job.dtype, swept if job.explains == "all" else ())
    own = {(x.subject.target.name, x.subject.api, job.op.name): x.counts.accuracy for x in records}
    return tuple(
        replace(tally, spread=accuracy.spread(tally.dtype), curves=accuracy.curves.get(tally.dtype, {}))
        if (accuracy := own.get((tally.target, tally.api, tally.op)))
        else tally
        for tally in result.tallies
    )


def panel(job: Job, ops: int, subjects: Callable[[str], Sequence[Subject]]) -> Panel:
    """`ops` is how many the run has."""
    if ops <= FEW_OPS and not job.quick:
        return Panel(subjects, math.inf, math.inf)
    if job.glance or job.effort.brief:
        return Panel(subjects, 0, 0, patient=job.quick)
    return Panel(subjects, math.inf, 1)


def exhibited(
    result: JobResult, scenes: Mapping[Key, Scene], earlier: Sequence[Exhibit], asked: Panel
) -> tuple[Exhibit, ...]:
    """One for each witness. `earlier` are those of the rounds before."""
    keys = dict.fromkeys(key_of(finding, witness) for finding in result.findings for witness in finding.causes)
    made = {exhibit.key: exhibit for exhibit in earlier}
    fresh = {key: scene for key, scene in scenes.items() if key in keys and key not in made}
    majors = ([member for member in defect.members if member.major] for defect in defects(result.findings))
    leads = {key_of(*members[0]) for members in majors if members}
    made |= {exhibit.key: exhibit for exhibit in deadline.collected(asked.exhibits(fresh, leads))}
    return tuple(made[key] for key in keys if key in made)
