"""From the flags of `layerdiff run` to a saved run: a new one, or one that goes on."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from layerdiff.adapters.client.worker import Limits
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.cases.model.dtypes import FLOAT8, USUAL_DTYPES
from layerdiff.defaults import RUN_JOBS
from layerdiff.errors import UsageError
from layerdiff.known.expectations import Expectations, gather
from layerdiff.known.origins import traced
from layerdiff.numerics.gpu import require_gpu
from layerdiff.parsing.quantities import seconds, shard, size
from layerdiff.parsing.selection import select_dtypes
from layerdiff.progress import progress_bar
from layerdiff.reports.analysis.combine import difference, shard_note
from layerdiff.reports.model.finding import REGRESSION
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.reports.store import folder
from layerdiff.reports.store.errors import WriteError
from layerdiff.reports.store.journal import Journal, Opening
from layerdiff.targets import config
from layerdiff.targets.choice import apis, select_targets
from layerdiff.targets.conventions import stored_conventions

from . import interrupts, process_pool, runner
from .executors import JobExecutor, LocalExecutor
from .scope import Scope, scope
from .station import Setup, storable


@dataclass(frozen=True)
class Flags:
    """As typed. What was not given is None or empty, so that a run which goes on can supply it."""

    targets: Sequence[str]
    ops: Sequence[str]
    dtypes: Sequence[str]
    seed: int | None
    cases: int | None
    budget: str | None
    shard: str | None
    jobs: int | None
    out: Path | None
    resume: bool
    scheduler: str | None
    known: Path | None
    baseline: Path | None
    fail_on: str
    config: Path | None
    timeout: str | None
    memory: str | None
    reference_device: str


class SavedRun(NamedTuple):
    run: Run
    home: Path | None  # None if it could not be saved
    remark: str = ""


def launch(flags: Flags, clock: float) -> SavedRun:
    if flags.resume and flags.out is None:
        raise UsageError("--resume needs the folder of the run: add --out DIR")
    with ExitStack() as stack:
        journal = folder.reopen(flags.out) if flags.resume and flags.out else None
        if journal:
            stack.callback(journal.close)
        elif flags.resume and flags.out and (flags.out / folder.FINDINGS).exists():
            return _finished(flags, flags.out)
        earlier = journal.contents.opening if journal else None
        flags = _completed(flags, earlier) if earlier else flags
        _refuse_blind_gate(flags, compared=bool(flags.known or flags.baseline))
        asked, records, blank = _request(flags, here=flags.scheduler is None)
        expectations = gather(flags.known, flags.baseline)
        known, baseline = (str(path.absolute()) if path else "" for path in (flags.known, flags.baseline))
        opening = Opening(blank, known=known, baseline=baseline, digest=expectations.digest)
        if earlier:
            _refuse_another(flags, opening, earlier)
            opening = earlier
        executor = _executor(flags, asked, records, blank.dtypes)
        if not journal:
            journal = folder.begin(flags.out, blank.seed)
            stack.callback(journal.close)
        try:
            with progress_bar() as progress:
                ending = runner.run(opening, asked, expectations, executor, journal, clock, progress)
        except BaseException:
            if not earlier and not journal.contents.entries:
                journal.delete()
                folder.release(journal.path.parent)
            raise
        ending = ending._replace(run=replace(ending.run, fail_on=flags.fail_on or ending.run.fail_on))  # if resumed
        return _saved(_traced(ending, expectations, flags), journal)


def limits(timeout: str | None, memory: str | None) -> Limits:
    return Limits(
        None if timeout is None else seconds(timeout, "--timeout"), None if memory is None else size(memory, "--memory")
    )


def _request(flags: Flags, *, here: bool) -> tuple[Scope, list[TargetRecord], Run]:
    """What is asked, and the run as it is before any work. `here`: whether this machine runs the targets."""
    seed, part = flags.seed or 0, () if flags.shard is None else shard(flags.shard)
    asked, named = scope(flags.ops, flags.cases, flags.budget, seed), select_dtypes(flags.dtypes)
    records = select_targets(flags.targets, config.load(flags.config), here=here)
    float8 = asked.budget and any(ADAPTERS[record.adapter].float8 for record in records)
    dtypes = named or select_dtypes((*USUAL_DTYPES, *(FLOAT8 if float8 else ())))
    names = tuple(op.name for op in asked.ops)
    targets = tuple(
        replace(storable(record), lacks=tuple(sorted(op for op in names if not apis(record.adapter, op))))
        for record in records
    )
    blank = Run(
        seed=seed,
        cases_per_op=asked.cases,
        version=version("layerdiff"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=0.0,
        targets=targets,
        ops=names,
        dtypes=tuple(dtypes),
        tallies=(),
        findings=(),
        budget=asked.budget,
        notes=(*asked.notes, shard_note(part)) if part else asked.notes,
        shard=part,
        quick=asked.quick,
        fail_on=flags.fail_on,
        families={op.name: op.family for op in asked.ops},
        conventions=stored_conventions(asked.ops, records),
    )
    return asked, records, blank


def _executor(flags: Flags, asked: Scope, records: Sequence[TargetRecord], dtypes: Sequence[str]) -> JobExecutor:
    names, allowed = frozenset(op.name for op in asked.ops), limits(flags.timeout, flags.memory)
    setup = Setup(tuple(records), names, allowed, flags.reference_device, rounds=bool(asked.budget))
    if flags.scheduler is None:
        if flags.reference_device == "cuda":
            require_gpu()
        threads = flags.jobs or RUN_JOBS
        several = process_pool.count(setup, threads, len(asked.planner(asked.ops, dtypes, 0).share()))
        return process_pool.ProcessExecutor(setup, threads, several) if several > 1 else LocalExecutor(setup, threads)
    if not flags.scheduler.strip():
        raise UsageError("--scheduler is empty. Give an address such as tcp://HOST:8786, or leave it out.")
    try:
        from .dask_cluster import DaskExecutor
    except ImportError as error:
        raise UsageError(f"--scheduler needs Dask ({error}); run: pip install 'dask[distributed]'") from error
    return DaskExecutor(setup, flags.scheduler.strip(), flags.jobs)


def _completed(flags: Flags, earlier: Opening) -> Flags:
    """With what was not given taken from the stored run. Of its targets only the names count, as if they were typed."""
    run, sized = earlier.run, flags.cases is not None or flags.budget is not None
    if not (run.quick and not flags.ops and not sized):
        flags = replace(flags, ops=flags.ops or run.ops)
        if not sized:
            flags = replace(flags, cases=run.cases_per_op or None, budget=str(run.budget) if run.budget else None)
    return replace(
        flags,
        targets=flags.targets or [target.name for target in run.targets],
        dtypes=flags.dtypes or run.dtypes,
        seed=run.seed if flags.seed is None else flags.seed,
        shard=flags.shard or "/".join(map(str, run.shard)) or None,
        known=flags.known or (Path(earlier.known) if earlier.known else None),
        baseline=flags.baseline or (Path(earlier.baseline) if earlier.baseline else None),
    )


def _refuse_blind_gate(flags: Flags, *, compared: bool) -> None:
    if flags.fail_on == REGRESSION and not compared:
        raise UsageError("--fail-on regression needs something to compare with: add --known FILE or --baseline DIR")


def _refuse_another(flags: Flags, opening: Opening, earlier: Opening) -> None:
    advice = "Leave that out to go on with it, or name another folder with --out."
    if reason := difference(earlier.run, opening.run):
        raise UsageError(f"cannot resume {flags.out}: that run has {reason}. {advice}")
    if earlier.digest != opening.digest:
        raise UsageError(f"cannot resume {flags.out}: --known or --baseline held other findings when that run began")
    if (then := earlier.run.version) != opening.run.version:
        raise UsageError(f"cannot resume {flags.out}: it was begun by layerdiff {then}, not {opening.run.version}")


def _finished(flags: Flags, home: Path) -> SavedRun:
    stored = folder.load_ops(home, "resumed")
    if stored.interrupted:
        raise UsageError(f"cannot resume {home}: its {folder.JOURNAL} is gone. Name another folder with --out.")
    _refuse_blind_gate(flags, compared=bool(stored.compared))
    stored = replace(stored, fail_on=flags.fail_on or stored.fail_on)
    earlier = Opening(stored)
    opening = Opening(replace(_request(_completed(flags, earlier), here=False)[2], version=stored.version))
    _refuse_another(flags, opening, earlier)
    return SavedRun(stored, home, f"the run in {home} is finished already, so nothing was changed")


def _traced(ending: runner.Ending, expectations: Expectations, flags: Flags) -> runner.Ending:
    """This may start the baseline's release, so a run that was stopped goes without."""
    if not ending.finished:
        return ending
    try:
        interrupts.heed()
        return ending._replace(run=traced(ending.run, expectations, config.load(flags.config)))
    except KeyboardInterrupt:
        return runner.Ending(replace(ending.run, interrupted=True), finished=False)
    finally:
        interrupts.ignore()


def _saved(ending: runner.Ending, journal: Journal) -> SavedRun:
    home = journal.path.parent
    go_on = f"To go on, give the same command with --resume --out {shlex.quote(str(home))}"
    try:
        folder.save(ending.run, home)
    except WriteError as error:
        return SavedRun(ending.run, None, f"{error} {go_on}")
    if ending.finished:
        journal.delete()
    return SavedRun(ending.run, home, "" if ending.finished else f"the run is not finished. {go_on}")
