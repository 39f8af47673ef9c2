"""The results of jobs or shards as one run, which does not depend on how they were grouped or on which came first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from layerdiff.reports.model.exhibit import Exhibit, key_of
from layerdiff.reports.model.finding import Finding, distinct, led_by, merged, urgency
from layerdiff.reports.model.run import Passed, Reached, Recheck, Run, Tally, TargetRecord, Tried

from .tried import joined

T = TypeVar("T")


class HasResults(Protocol):
    @property
    def tallies(self) -> Sequence[Tally]: ...

    @property
    def findings(self) -> Sequence[Finding]: ...

    @property
    def rechecks(self) -> Sequence[Recheck]: ...

    @property
    def exhibits(self) -> Sequence[Exhibit]: ...

    @property
    def tried(self) -> Sequence[Tried]: ...

    @property
    def passed(self) -> Sequence[Passed]: ...


def combined(run: Run, parts: Sequence[HasResults]) -> Run:
    """`run` with the parts' results, in the order of its ops, dtypes and targets."""
    axes = (run.ops, run.dtypes, [target.name for target in run.targets])
    positions = [{name: index for index, name in enumerate(axis)} for axis in axes]

    def place(item: Tally | Finding | Passed) -> tuple[Any, ...]:
        names = (item.op, item.dtype, item.target)
        return *((known.get(name, len(known)), name) for known, name in zip(positions, names, strict=True)), item.api

    tallies = _grouped((tally for part in parts for tally in part.tallies), place)
    findings = _grouped(
        (finding for part in parts for finding in part.findings),
        lambda finding: (place(finding), finding.severity, finding.stage, finding.kind, finding.id),
    )
    rechecks = sorted(
        dict.fromkeys(recheck for part in parts for recheck in part.rechecks),
        key=lambda recheck: (recheck.target, recheck.key, recheck.outcome == "failed"),  # the last of a key counts
    )
    found = tuple(map(_finding, findings))
    exhibits = _exhibits(found, [exhibit for part in parts for exhibit in part.exhibits])
    passed = _grouped((one for part in parts for one in part.passed), place)
    run = replace(run, tried=joined(one for part in parts for one in part.tried), passed=tuple(map(_passed, passed)))
    return replace(
        run, tallies=tuple(map(_tally, tallies)), findings=found, rechecks=tuple(rechecks), exhibits=exhibits
    )


def furthest(reached: Iterable[Reached]) -> tuple[Reached, ...]:
    """One for each target and op, with the most jobs that any has in each dtype."""
    most: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for one in reached:
        most[one.target, one.op] |= Counter(one.jobs)
    return tuple(Reached(*key, dict(sorted(most[key].items()))) for key in sorted(most))


def shard_note(shard: Sequence[int]) -> str:
    return f"This is shard {shard[0]}/{shard[1]}. `layerdiff merge` joins it with the others, which have the rest."


def difference(one: Run, other: Run) -> str:
    """The first way in which two runs were asked for different work, if any, as `one`'s against `other`'s."""
    ours, theirs = _asked(one), _asked(other)
    for what, own in ours.items():
        if isinstance(own, set) and (odd := own ^ theirs[what]):
            return f"other {what}: {min(odd)} is in only one of them"
        if own != theirs[what]:
            return f"{what} {own}, not {theirs[what]}"
    return ""


def target_difference(one: TargetRecord, other: TargetRecord) -> str:
    """The first way in which two targets of one name would give different results, if any."""
    ours, theirs = (
        {"adapter": t.adapter, "device": t.device, "mode": t.mode, **t.versions, **t.switches} for t in (one, other)
    )
    for what in ours | theirs:
        if ours.get(what) != theirs.get(what):
            return f"{one.name} with {what} {ours.get(what, 'absent')}, not {theirs.get(what, 'absent')}"
    if one.build and other.build and one.build != other.build:
        return f"{one.name} with build {one.build}, not {other.build}: its files or its environment differ"
    return ""


def _asked(run: Run) -> dict[str, Any]:
    return {
        "--seed": run.seed,
        "--budget": f"{run.budget:g}s" if run.budget else "none",
        "--cases": run.cases_per_op,
        "--shard": "/".join(map(str, run.shard)) or "none",
        "targets": {target.name for target in run.targets},
        "ops": set(run.ops),
        "dtypes": set(run.dtypes),
        "the depth of": "a quick look" if run.quick else "a full run",
    }


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    groups: defaultdict[Any, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [groups[own] for own in sorted(groups)]


def _tally(group: Sequence[Tally]) -> Tally:
    if len(group) == 1:
        return group[0]
    endings = ("agreed", "failed", "inconclusive", "unsupported")
    counts: dict[str, Any] = {ending: sum(getattr(tally, ending) for tally in group) for ending in endings}
    reasons = tuple(sorted({reason for tally in group for reason in tally.reasons}))
    spread: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tally in group:
        for stage, bins in tally.spread.items():
            spread[stage].update(bins)
    summed = {stage: dict(sorted(spread[stage].items())) for stage in sorted(spread)}
    curves = max((tally.curves for tally in group), key=lambda curves: sorted(curves.items()))
    underived = tuple(sorted({stage for tally in group for stage in tally.underived}))
    return replace(group[0], **counts, reasons=reasons, spread=summed, curves=curves, underived=underived)


def _passed(group: Sequence[Passed]) -> Passed:
    cases, lost = {case for one in group for case in one.cases}, {case for one in group for case in one.lost}
    again = max(one.again for one in group)
    return replace(group[0], cases=tuple(sorted(cases - lost)), lost=tuple(sorted(lost)), again=again)


def _exhibits(findings: Sequence[Finding], exhibits: Sequence[Exhibit]) -> tuple[Exhibit, ...]:
    """Of the witnesses that are left. Where two jobs met the same one, that with the most answers."""
    kept = {key_of(finding, witness) for finding in findings for witness in finding.causes}
    groups = _grouped((exhibit for exhibit in exhibits if exhibit.key in kept), lambda exhibit: exhibit.key)
    return tuple(
        max(group, key=lambda e: ([r.outcome != "not asked" for r in e.replies], e.script)) for group in groups
    )


def _finding(group: Sequence[Finding]) -> Finding:
    """Each cause keeps its shortest case, and the most urgent leads."""
    if len(group) == 1:
        return group[0]
    (one,) = merged(sorted(group, key=lambda finding: (len(finding.case), finding.case, finding.message)))
    everyone = (witness for finding in group for witness in finding.causes)
    causes = distinct(sorted(everyone, key=lambda w: (urgency(w.status), len(w.case), w.case, w.message)))
    return led_by(replace(one, causes=causes), causes[0])
