"""StoredRun runs as one: the shards of a run, and runs of different targets."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from layerdiff.reports.analysis.combine import combined, difference, furthest, shard_note, target_difference
from layerdiff.reports.analysis.standing import tidied
from layerdiff.reports.model.run import Run, TargetRecord

from .errors import FolderError

T = TypeVar("T")

RELEASE = "@"  # joins a target's name to what sets it apart from its namesakes


class StoredRun(NamedTuple):
    folder: Path
    run: Run


def merge(given: Sequence[StoredRun]) -> Run:
    for one, other in itertools.combinations(given, 2):
        _refuse_misfits(one, other)
    groups: list[list[StoredRun]] = []
    for stored in given:
        siblings = (group for group in groups if stored.run.shard and not _unlike(group[0].run, stored.run))
        if group := next(siblings, None):
            group.append(stored)
        else:
            groups.append([stored])
    wholes = [_whole(group, given) if group[0].run.shard else group[0] for group in groups]
    runs = _kept_apart(wholes)
    ops = _union(run.ops for run in runs)
    whole = _joined(runs, [target for run in runs for target in run.targets], ops)
    if len({(run.cases_per_op, run.budget, run.ops, run.dtypes) for run in runs}) == 1:
        return whole
    return replace(whole, notes=(*whole.notes, "The merged runs differ in their ops, dtypes, cases or budget."))


def _refuse_misfits(one: StoredRun, other: StoredRun) -> None:
    if one.run.seed != other.run.seed:
        raise FolderError(
            f"{one.folder} has seed {one.run.seed}, and {other.folder} has seed {other.run.seed}. Only runs of one "
            "seed can be merged; `layerdiff diff` compares others."
        )
    if one.run == other.run and not one.run.shard:
        raise FolderError(f"{one.folder} and {other.folder} hold the same run. Give it once.")
    if bool(one.run.shard) != bool(other.run.shard) and not _unlike(one.run, other.run):
        whole, shard = (other, one) if one.run.shard else (one, other)
        raise FolderError(f"{whole.folder} is a whole run, which already covers the shard in {shard.folder}.")


def _unlike(one: Run, other: Run) -> str:
    """Why the two are not parts of one run, if they are not."""
    if one.version != other.version:
        return f"layerdiff {one.version}, not {other.version}"
    if one.shard and other.shard and one.shard[1:] != other.shard[1:]:
        return f"{one.shard[-1]} shards, not {other.shard[-1]}"
    theirs = {target.name: target for target in other.targets if target.devices or target.versions}
    # A target that did not start has no versions. Its shard says so among its problems.
    both = [(own, theirs[own.name]) for own in one.targets if own.name in theirs and (own.devices or own.versions)]
    reasons = [difference(one, replace(other, shard=one.shard)), *itertools.starmap(target_difference, both)]
    if {(own.source, own.name) for own in one.compared} != {(own.source, own.name) for own in other.compared}:
        reasons.append("another --known or --baseline")
    return next(filter(None, reasons), "")


def _whole(group: Sequence[StoredRun], given: Sequence[StoredRun]) -> StoredRun:
    by_number: dict[int, StoredRun] = {}
    for stored in group:
        if len(stored.run.shard) != 2 or not 1 <= stored.run.shard[0] <= stored.run.shard[1]:
            raise FolderError(f"{stored.folder} is damaged: {list(stored.run.shard)} is not a shard.")
        number, count = stored.run.shard
        if (first := by_number.setdefault(number, stored)) is not stored:
            raise FolderError(
                f"Shard {number}/{count} is given twice: in {first.folder} and in {stored.folder}. Give each once."
            )
        if stored.run.interrupted:
            raise FolderError(
                f"Shard {number}/{count} is not finished. Go on with: layerdiff run --resume --out {stored.folder}"
            )
    if len(by_number) < count:
        raise FolderError(_missing(group[0], by_number, given))
    runs = [by_number[number].run for number in sorted(by_number)]
    runs = [replace(run, notes=tuple(note for note in run.notes if note != shard_note(run.shard))) for run in runs]
    started = [target for run in runs for target in run.targets if target.devices or target.versions]
    targets = [_as_one([own for own in started if own.name == target.name] or [target]) for target in runs[0].targets]
    return StoredRun(by_number[1].folder, _joined(runs, targets, runs[0].ops))


def _as_one(namesakes: Sequence[TargetRecord]) -> TargetRecord:
    """A build or a CPU that is not that of every shard is unknown."""
    builds, cpus = {own.build for own in namesakes}, {own.cpu for own in namesakes}
    return replace(
        namesakes[-1], build=builds.pop() if len(builds) == 1 else "", cpu=cpus.pop() if len(cpus) == 1 else ""
    )


def _missing(first: StoredRun, present: Mapping[int, StoredRun], given: Sequence[StoredRun]) -> str:
    count = first.run.shard[1]
    absent = list(itertools.islice((number for number in range(1, count + 1) if number not in present), 10))
    listed = ", ".join(f"{number}/{count}" for number in absent) + (
        ", ..." if len(absent) + len(present) < count else ""
    )
    text = f"Shard {listed} is missing" if len(absent) == 1 else f"Shards {listed} are missing"
    text += f" from the run in {first.folder}."
    strangers = [other for other in given if other.run.shard and _unlike(other.run, first.run)]
    for other in sorted(strangers, key=lambda other: other.run.shard[0] in present)[:1]:
        text += f" {other.folder} is part of another run: it has {_unlike(other.run, first.run)}."
    return f"{text} Give all {count} shards."


def _joined(runs: Sequence[Run], targets: Sequence[TargetRecord], ops: Sequence[str]) -> Run:
    whole = replace(
        runs[0],
        cases_per_op=max(run.cases_per_op for run in runs),
        started=min(run.started for run in runs),
        seconds=round(sum(run.seconds for run in runs), 1),
        targets=tuple(targets),
        ops=tuple(ops),
        dtypes=_union(run.dtypes for run in runs),
        interrupted=any(run.interrupted for run in runs),
        problems=_union(run.problems for run in runs),
        notes=_union(run.notes for run in runs),
        shard=(),
        fail_on=runs[0].fail_on if len({run.fail_on for run in runs}) == 1 else "",
        compared=_union(run.compared for run in runs),
        absent=_union(run.absent for run in runs),
        unreached=_union(run.unreached for run in runs),
        reached=furthest(one for run in runs for one in run.reached),
        families={op: family for run in runs for op, family in run.families.items()},
        conventions=_union(run.conventions for run in runs),
    )
    return tidied(combined(whole, runs))


def _kept_apart(wholes: Sequence[StoredRun]) -> list[Run]:
    """Namesakes get their framework's version, or else their folder's name, or else their place in the list."""
    everyone = [(index, target) for index, stored in enumerate(wholes) for target in stored.run.targets]
    names = [target.name for _, target in everyone]
    for label in range(3):
        uses = Counter(names)
        for position, (index, target) in enumerate(everyone):
            labels = (next(iter(target.versions.values()), "unknown"), wholes[index].folder.resolve().name, index + 1)
            if uses[names[position]] > 1:
                names[position] = f"{target.name}{RELEASE}{labels[label]}"
    new = {(index, target.name): name for (index, target), name in zip(everyone, names, strict=True)}
    return [
        _renamed(stored.run, {target.name: new[index, target.name] for target in stored.run.targets})
        for index, stored in enumerate(wholes)
    ]


def _renamed(run: Run, names: Mapping[str, str]) -> Run:
    def renamed(items: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(replace(item, target=names.get(item.target, item.target)) for item in items)

    fields = ("tallies", "findings", "rechecks", "absent", "compared", "unreached", "reached", "tried", "passed")
    about_targets: dict[str, Any] = {field: renamed(getattr(run, field)) for field in fields}
    about_targets["exhibits"] = renamed(replace(one, replies=renamed(one.replies)) for one in run.exhibits)
    targets = tuple(replace(target, name=names[target.name]) for target in run.targets)
    return replace(run, targets=targets, **about_targets)


def _union(lists: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))
