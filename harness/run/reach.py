"""How far a budget has got on each target: what it left out, and what the next run should take first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.dtypes import FLOAT8, INTEGER, SPELLINGS
from layerdiff.reports.model.run import Reached, Run, TargetRecord, Unreached
from layerdiff.reports.model.text import counted
from layerdiff.reports.store.journal import Done, JobRecord
from layerdiff.search.job import Job
from layerdiff.search.plan import Place

Finished = Mapping[str, Sequence[tuple[str, str, Done]]]  # by target, the op and dtype of each job


def untried(share: Sequence[Job], targets: Sequence[TargetRecord], finished: Finished) -> Iterator[str]:
    """In words, with a note for each set of targets that got equally far."""
    alike = defaultdict(list)
    for target in targets:
        own, done = [job for job in share if job.op.name not in target.lacks], finished[target.name]
        met = {(op, dtype) for op, dtype, _ in done}
        missed = Counter(job.dtype for job in own if job.place not in met)
        gaps = [f"{dtype} on {counted(count, 'op')}" for dtype, count in missed.items()]
        if shallow := {job.op.name for job in own} - {op for op, _, how in done if not how.glance}:
            gaps.append(f"more than a few shapes of {counted(len(shallow), 'op')}")
        alike["; ".join(gaps)].append(target.name)
    for words, names in alike.items():
        where = f" on {', '.join(names)}" if len(alike) > 1 else ""
        if words:
            yield f"The budget ran out before it had tried{where}: {words}. Raise it, or narrow the run with --op."


def with_unexplained(run: Run, entries: Iterable[JobRecord]) -> Run:
    """Minor failures that were never looked into must not leave a gate on minor findings green."""
    if not (ops := {entry.op for entry in entries if entry.unexplained}):
        return run
    words = (
        f"The budget ran out before it had explained every failure of {counted(len(ops), 'op')}. The major ones are "
        "listed, some without a cause or a trigger. The minor ones count as inconclusive."
    )
    if run.fail_on == "minor":
        return replace(run, problems=(*run.problems, words))
    return replace(run, notes=(*run.notes, words))


def unreached(
    run: Run, share: Sequence[Job], targets: Sequence[TargetRecord], finished: Finished
) -> Iterator[Unreached]:
    """What a budget left without a case."""
    judged = {(tally.target, tally.op, tally.dtype) for tally in run.tallies if tally.judged}
    if set(run.dtypes) == set(SPELLINGS):  # float8 comes unasked, so a gate does not fail for want of time for it
        share = [job for job in share if job.dtype not in FLOAT8]
    for target in targets:
        own = [job for job in share if job.op.name not in target.lacks]
        whole = {(op, dtype, how.glance) for op, dtype, how in finished[target.name] if not how.cut}
        ended = {(op, dtype) for op, dtype, _ in whole}  # if these have no case, more time would give none
        left = defaultdict(list)
        for job in own:
            dtype = INTEGER if job.op.discrete else job.dtype
            if job.place not in ended and (target.name, job.op.name, dtype) not in judged:
                left[job.op.name].append(dtype)
        yield from (Unreached(target.name, op, tuple(dtypes)) for op, dtypes in left.items())
        # Integer input is a corner of float32's jobs, which many ops do not have. So one case of it will do.
        due = any(job.integers and not job.op.links and (*job.place, False) not in whole for job in own)
        if due and not any((name, dtype) == (target.name, INTEGER) for name, _, dtype in judged):
            yield Unreached(target.name, "", (INTEGER,))


def reached(earlier: Iterable[Reached], finished: Finished) -> tuple[Reached, ...]:
    """The baseline's jobs and this run's. Chains are left out, since each seed draws others."""
    jobs = defaultdict(Counter[str], {(one.target, one.op): Counter(one.jobs) for one in earlier})
    for target, done in finished.items():
        for op, dtype, how in done:
            if op in OPS and not how.cut:
                jobs[target, op][dtype] += 1
    return tuple(Reached(*key, dict(sorted(jobs[key].items()))) for key in sorted(jobs) if key[0] in finished)


def least_reached(
    earlier: Iterable[Reached], share: Sequence[Job], targets: Sequence[TargetRecord]
) -> dict[Place, int]:
    """The jobs of the target that has had the fewest. A chain counts as the median op, or it would always be first."""
    jobs = {(one.target, one.op): one.jobs for one in earlier}

    def fewest(op: str, dtype: str) -> int:
        return min((jobs.get((x.name, op), {}).get(dtype, 0) for x in targets if op not in x.lacks), default=0)

    counts = {job.place: fewest(*job.place) for job in share if not job.op.links}
    usual = sorted(counts.values())[len(counts) // 2] if counts else 0
    return {job.place: counts.get(job.place, usual) for job in share}
