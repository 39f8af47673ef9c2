"""A whole run: every job on every target."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from datetime import UTC, datetime
from importlib.metadata import version

from .cases.catalogue import Op
from .hunt import Result, hunt
from .plan import Job, jobs
from .reports.run import Run, TargetRecord
from .targets import Target, started


def run(
    records: Sequence[TargetRecord],
    ops: Sequence[Op],
    dtypes: Sequence[str],
    *,
    cases: int,
    seed: int,
    threads: int,
    progress: Callable[[int, int, str], None] = lambda done, total, label: None,
) -> Run:
    """Ctrl-C ends the run early, with what was found so far."""
    began, clock = datetime.now(UTC), time.monotonic()
    planned = [job for op in ops for job in jobs(op, dtypes, cases, seed)]
    # Ops with many tensors take longest. Started last, they would leave the other threads idle at the end.
    queue = sorted(planned, key=lambda job: -len(job.op.definition.tensors))
    problems: list[str] = []
    futures: dict[Future[Result], Job] = {}
    targets: list[Target] = []
    interrupted = False
    # The targets do their work in processes of their own, so threads are enough to keep them all busy.
    pool = ThreadPoolExecutor(threads)
    try:
        progress(0, len(planned), "starting the frameworks")
        with started(records, problems) as targets:
            try:
                for job in queue:
                    futures[pool.submit(hunt, job, [s for t in targets for s in t.subjects(job.op.name)])] = job
                for done, future in enumerate(as_completed(futures), 1):
                    progress(done, len(planned), futures[future].op.name)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
    except KeyboardInterrupt:
        interrupted = True
    results = []
    for future, job in sorted(futures.items(), key=lambda entry: planned.index(entry[1])):
        if future.cancelled():
            continue
        if error := future.exception():  # one job's failure must not lose the others' findings
            problems.append(f"{job.op.name} in {job.dtype} was not finished: {type(error).__name__}: {error}")
        else:
            results.append(future.result())
    versions = {target.record.name: target.record for target in targets}
    return Run(
        seed=seed,
        cases_per_op=cases,
        version=version("layerdiff"),
        started=began.isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - clock, 1),
        targets=tuple(versions.get(record.name, record) for record in records),
        ops=tuple(op.name for op in ops),
        dtypes=tuple(dtypes),
        tallies=tuple(tally for result in results for tally in result.tallies),
        findings=tuple(finding for result in results for finding in result.findings),
        interrupted=interrupted,
        problems=tuple(problems),
    )
