"""Compare two runs, replaying witnesses where the user's own installation has the very versions that a run recorded.

A stored run is data: it is only ever used to choose among the targets that the user has configured or installed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from layerdiff.adapters.switches import switches
from layerdiff.errors import UsageError
from layerdiff.reports.model.finding import Finding, merged
from layerdiff.reports.model.run import Passed, Recheck, Run, Tally, TargetRecord
from layerdiff.search.passed_cases import PassedCases
from layerdiff.targets.choice import select_targets
from layerdiff.targets.config import Config
from layerdiff.targets.subject import Subject
from layerdiff.targets.workers import Target, started

from .entry import AppliedEntry, KnownEntry
from .marking import Source, covers, functions, marked, same_way
from .recheck import recheck
from .regressions import Replay
from .sources import Expectations, of_baseline, replayed


def compare(old: Run, new: Run, config: Config) -> Run:
    """The new run, marked as if it had had the old one for its baseline."""
    source = of_baseline(old)
    reached = {(tally.target, tally.op, tally.dtype) for tally in new.tallies}
    applying = functions(new, source)
    for record in new.targets:
        pending = {
            (api, op): due
            for (name, api, op), own in applying.items()
            if name == record.name
            and (due := [c for c in own if not c.recheck and covers(reached, name, op, c.entry.dtype)])
        }
        new = _with_replays(new, record, pending, _unreplayed(new, source, record), config)
    return traced(marked(new, source), Expectations((source,)), config)


def traced(run: Run, expectations: Expectations, config: Config) -> Run:
    """Say of each finding that the baseline lacks whether it is a regression or only newly found."""
    source = next((source for source in expectations.sources if source.run), None)
    if source is None:
        return run
    origins: dict[tuple[str, str], str] = {}
    for record in run.targets:
        fresh = [f for f in run.findings if f.target == record.name and f.change in ("new", "worse") and not f.origin]
        if fresh and (before := source.predecessors(record)):
            origins |= {
                (f.target, f.id): origin for f, origin in _origins(run, source, record, before[0], fresh, config)
            }
    return replace(
        run, findings=tuple(replace(f, origin=origins.get((f.target, f.id), f.origin)) for f in run.findings)
    )


def _unreplayed(run: Run, source: Source, record: TargetRecord) -> dict[Tally, list[str]]:
    """The baseline's cases that passed and that the run has not had."""
    had = {(one.api, case) for one in run.passed if one.target == record.name for case in (*one.cases, *one.lost)}
    due = {t: source.passed(record, t.api, t.op, [t.dtype]) for t in run.tallies if t.target == record.name}
    return {tally: [case for case in cases if (tally.api, case) not in had] for tally, cases in due.items()}


def _regressions(
    target: Target | None, record: TargetRecord, due: Mapping[Tally, Sequence[str]]
) -> tuple[list[Finding], list[Passed]]:
    found: list[Finding] = []
    passed: list[Passed] = []
    for tally, cases in due.items():
        for subject in named_subjects(target, record, tally.api, tally.op) if cases else ():
            replay = Replay(subject, PassedCases())
            found += (finding for finding, _ in replay.regressions(cases))
            passed += replay.passes.stored(subject, tally.op)
    return found, passed


def _with_replays(
    run: Run,
    record: TargetRecord,
    pending: dict[tuple[str, str], list[AppliedEntry]],
    due: Mapping[Tally, Sequence[str]],
    config: Config,
) -> Run:
    own = [finding for finding in run.findings if finding.target == record.name]
    rechecks: list[Recheck] = []
    for function, applying in list(pending.items()):
        recorded = [_recorded(applied, [f for f in own if (f.api, f.op) == function]) for applied in applying]
        rechecks += filter(None, recorded)
        pending[function] = [applied for applied, done in zip(applying, recorded, strict=True) if not done]
    found: list[Finding] = []
    if any(pending.values()) or any(due.values()):
        with stand_in(record, config) as target:
            done = [
                replay
                for (api, op), applying in pending.items()
                for subject in named_subjects(target, record, api, op)
                for replay in replayed(subject, applying)
            ]
            # A build can change under one version number. Then it does not bear out the run's own findings.
            passed = {one.id for one, _, _ in done if one.outcome == "passed"}
            if all(_outcome(target, record, finding) != "passed" for finding in own if finding.id in passed):
                rechecks += [one.recheck for one in done]
                found, again = _regressions(target, record, due)
                found += [one.finding for one in done if one.finding]
                run = replace(run, passed=(*run.passed, *again))
    return replace(run, rechecks=(*run.rechecks, *rechecks), findings=tuple(merged([*run.findings, *found])))


def _recorded(applied: AppliedEntry, findings: Sequence[Finding]) -> Recheck | None:
    """If the run came upon the same witness by itself, that is as good as a replay."""
    for finding in (finding for finding in findings if finding.id == applied.entry.id):
        for witness in finding.causes:
            measure = witness.measure
            if (finding.id, witness.case, measure.symptom) == applied.entry.key:
                failed = Recheck(finding.target, *applied.entry.key, "failed", finding=finding.id)
                return replace(failed, severity=finding.severity, cause=witness.cause, measure=measure)
    return None


def _origins(
    run: Run, source: Source, record: TargetRecord, old: TargetRecord, fresh: Sequence[Finding], config: Config
) -> Iterator[tuple[Finding, str]]:
    assert source.run
    replays = {one.case for one in run.rechecks if one.target == record.name}
    theirs = {entry.case for entry in source.entries if entry.target == old.name}
    doubtful = []
    for finding in fresh:
        untouched = not any((e.target, e.op, e.dtype) == (old.name, finding.op, finding.dtype) for e in source.entries)
        drawn = _same_draws(source.run, run, finding.op) and finding.op not in old.lacks and finding.case not in replays
        # The baseline itself ran the same case, and with another outcome.
        if (drawn and untouched) or (finding.change == "worse" and finding.case in theirs):
            yield finding, "regression"
        else:
            doubtful.append(finding)
    if doubtful:
        with stand_in(old, config) as target:
            words = {"passed": "regression", "otherwise": "regression", "failed": "newly found"}
            yield from [(finding, words.get(_outcome(target, old, finding), "")) for finding in doubtful]


def _same_draws(old: Run, new: Run, op: str) -> bool:
    plans = [(run.seed, run.cases_per_op, run.version, run.dtypes, run.quick) for run in (old, new)]
    whole = not (old.interrupted or old.problems or old.shard or old.budget)
    return plans[0] == plans[1] and whole and op in old.ops


def _outcome(target: Target | None, record: TargetRecord, finding: Finding) -> str:
    """Of the finding's first witness: passed, failed, otherwise if it fails but less or differently, or unverified."""
    entry = KnownEntry.of(finding, finding.causes[0])
    for subject in named_subjects(target, record, finding.api, finding.op):
        if applied := entry.on(record, finding.api):
            done, there, _ = recheck(subject, applied)
            back = there and KnownEntry.of(there, there.causes[0]).on(record, finding.api)
            here = replace(done, finding=finding.id, cause=entry.cause, measure=replace(entry.measure, plain=None))
            return "otherwise" if back and back.after(here, record, finding.api).change else done.outcome
    return "unverified"


def named_subjects(target: Target | None, record: TargetRecord, api: str, op: str) -> list[Subject]:
    """Under the name that the stored run has for it."""
    subjects = target.subjects(op) if target else []
    return [replace(one, target=replace(one.target, name=record.name)) for one in subjects if one.api == api]


@contextmanager
def stand_in(record: TargetRecord, config: Config) -> Iterator[Target | None]:
    """A target of the user's that runs the way this one did, with the same versions. Its namesake is tried first."""
    offered: list[TargetRecord] = []
    way = f"{record.device}:{record.mode}"
    names = [f"{name}:{way}" for name in (record.name.partition(":")[0], *config.targets, record.adapter)]
    for name in dict.fromkeys(names) if record.versions else ():
        with suppress(UsageError):
            offered += [one for one in select_targets([name], config) if one not in offered]
    # Targets that differ only in their environment, as two sets of kernels do, are not the same.
    for candidate in (one for one in offered if same_way(one, record) and switches(one.env) == switches(record.env)):
        with started([candidate], []) as targets:
            if targets and targets[0].record.versions == record.versions:
                yield targets[0]
                return
    yield None
