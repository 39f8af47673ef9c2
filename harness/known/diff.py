"""Compare two runs, replaying witnesses where the user's own installation has the very build that a run recorded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from layerdiff.reports.model.finding import Finding, merged
from layerdiff.reports.model.run import Passed, Recheck, Run, Tally, TargetRecord
from layerdiff.search.passed_cases import PassedCases
from layerdiff.targets.config import Config
from layerdiff.targets.stand_in import named_subjects, stand_in
from layerdiff.targets.workers import Target

from .entry import AppliedEntry, KnownEntry
from .expectations import Expectations, of_baseline, replayed
from .marking import covers, functions, marked
from .origins import traced
from .recheck import recheck
from .regressions import Replay
from .source import Source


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
            and (due := [c for c in own if c.fault and not c.recheck and covers(reached, name, op, c.entry.dtype)])
        }
        new = _with_replays(new, record, pending, _unreplayed(new, source, record), config)
    return traced(marked(new, source), Expectations((source,)), config)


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
            # With no fingerprint, a build may have changed unseen. Then it does not bear out the run's own findings.
            passed = {one.id for one, _, _ in done if one.outcome == "passed"}
            if not any(_passes(target, record, finding) for finding in own if finding.id in passed):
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


def _passes(target: Target | None, record: TargetRecord, finding: Finding) -> bool:
    """Of the finding's first witness."""
    applied = KnownEntry.of(finding, finding.causes[0]).on(record, finding.api, finding.op)
    subjects = named_subjects(target, record, finding.api, finding.op)
    return any(applied and recheck(subject, applied).recheck.outcome == "passed" for subject in subjects)
