"""What a job adds for the report once its findings are made. None of it can change a finding."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from .accuracy import sweep
from .adapters.process import Closed
from .exhibits import Panel
from .ledger import Ledger, Result
from .plan import Job
from .reports.exhibit import Exhibit, Key, key_of
from .reports.run import Tally
from .scenes import Scene
from .subject import Subject

FEW_OPS = 12  # a run of so few can afford to compile every witness on every target


def measured(job: Job, ledgers: Sequence[Ledger], result: Result, until: float) -> tuple[Tally, ...]:
    """The tallies, with their spreads and curves."""
    ran = {(tally.target, tally.api) for tally in result.tallies if tally.agreed or tally.failed}
    # A glance is too short for a C++ compiler, and a subject that has died would most likely die again.
    fit = [x for x in ledgers if (x.subject.target.name, x.subject.api) in ran and not x.deaths]
    with suppress(Closed):
        if time.monotonic() < until:
            sweep(job.op, job.dtype, [(x.subject, x.accuracy) for x in fit if not (x.subject.slow and job.glance)])
    own = {(x.subject.target.name, x.subject.api, job.op.name): x.accuracy for x in ledgers}
    return tuple(
        replace(tally, spread=accuracy.spread(tally.dtype), curves=accuracy.curves.get(tally.dtype, {}))
        if (accuracy := own.get((tally.target, tally.api, tally.op)))
        else tally
        for tally in result.tallies
    )


def panel(job: Job, ops: int, subjects: Callable[[str], Sequence[Subject]], until: float) -> Panel:
    """`ops` is how many the run has."""
    if ops <= FEW_OPS and not job.quick:
        return Panel(subjects, math.inf, math.inf, until)
    return Panel(subjects, 1, 0, until, corners=False) if job.quick or job.glance else Panel(subjects, 4, 1, until)


def exhibited(
    result: Result, scenes: Mapping[Key, Scene], earlier: Sequence[Exhibit], asked: Panel
) -> tuple[Exhibit, ...]:
    """One for each witness. `earlier` are those of the rounds before."""
    keys = dict.fromkeys(key_of(finding, witness) for finding in result.findings for witness in finding.causes)
    made = {exhibit.key: exhibit for exhibit in earlier}
    fresh = {key: scene for key, scene in scenes.items() if key in keys and key not in made}
    with suppress(Closed):
        for exhibit in asked.exhibits(fresh):
            made[exhibit.key] = exhibit
    return tuple(made[key] for key in keys if key in made)
