"""Take a run's findings into the known file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from layerdiff.explain.matching import worsened
from layerdiff.reports.analysis.fold import ordered
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Absence, Run
from layerdiff.reports.model.text import one_line
from layerdiff.search.passed_cases import MOST

from . import known_file, known_file_edits
from .entry import AppliedEntry, KnownEntry
from .known_file_edits import Edits
from .marking import Source, fault_of, functions, marked
from .passed import TargetApi

_REASON_CHARACTERS = 240
Key = tuple[str, str, str]


@dataclass(frozen=True)
class Accepted:
    added: int
    updated: int
    total: int
    passed: int  # cases that were added to those which must still pass
    fixed: tuple[Absence, ...]


def accept_run(run: Run, path: Path, reason: str | None = None) -> Accepted:
    """Add an entry for each witness that the file does not cover, and update those whose witness has changed."""
    with known_file_edits.locked(path):
        return _accept(run, path, reason)


def _accept(run: Run, path: Path, reason: str | None) -> Accepted:
    file = known_file.opened(path)
    source = known_file.source(file)
    run = marked(replace(run, compared=()), source)
    applying = functions(run, source)
    # An entry that is still right on one target must not be rewritten for another.
    intact = {c.entry for own in applying.values() for c in own if c.outcome == "failed" and not c.change}
    due: dict[Key, tuple[KnownEntry, str]] = {}
    successors: dict[int, Key] = {}
    for finding in ordered(run.findings):
        for entry, old in _uncovered(finding, applying.get((finding.target, finding.api, finding.op), [])):
            entry = replace(entry, reason=reason or one_line(entry.reason, _REASON_CHARACTERS))
            first = due.get(entry.key, (entry,))[0]  # two targets may share a witness
            errors = [error for error in (first.measure.error, entry.measure.error) if error is not None]
            measure = replace(first.measure.widened(entry.measure), error=max(errors, default=None))
            due[entry.key] = replace(first, measure=measure), _label(finding)
            if old and old not in intact:
                successors |= {n: entry.key for n, other in enumerate(source.entries) if other == old}
    changed = {position: due[key] for position, key in successors.items()}
    added = [new for key, new in due.items() if key not in successors.values()]
    edits = Edits(changed, added)
    _keep_passes(run, source, edits)
    if edits or not path.exists():
        known_file_edits.save(file, edits)
    fixed = tuple(one for one in run.absent if (one.source, one.status) == ("known", "fixed"))
    return Accepted(len(added), len(changed), len(source.entries) + len(added), len(edits.passed), fixed)


def _keep_passes(run: Run, source: Source, edits: Edits) -> None:
    """The file takes a run's cases only where it has fewer, or gets a new entry, so that it stops growing."""
    targets = {target.name: target for target in run.targets}
    entered = {(entry.op, entry.dtype) for entry, _ in edits.added}
    by_place = defaultdict(list)
    for kept in source.kept:
        by_place[kept.op, kept.dtype].append(kept)
    for one in (one for one in run.passed if one.target in targets):
        target, place = targets[one.target], (one.op, one.dtype)
        held = {(f, case) for k in by_place[place] for f in k.on if f.takes_in(target, one.api) for case in k.cases}
        edits.lost |= {(function, case) for function, case in held if case in one.lost}
        have = {case for _, case in held}.difference(one.lost)
        if len(have) < len(one.cases) or place in entered:
            fresh = [case for case in one.cases if case not in have][: max(MOST - len(have), 0)]
            edits.passed += [(TargetApi.of(target, one.api), case) for case in fresh]


def _uncovered(finding: Finding, applying: Sequence[AppliedEntry]) -> Iterator[tuple[KnownEntry, KnownEntry | None]]:
    """The entries that the finding needs, each with the one on the same case that it outdates, if any."""
    for witness in finding.causes:
        entry, fault = KnownEntry.of(finding, witness), fault_of(finding, witness)
        unreplayed = (applied for applied in applying if not applied.recheck and applied.entry.key == entry.key)
        yield from ((entry, applied.entry) for applied in unreplayed if worsened(applied.fault, fault))
        if witness.status != "known":
            yield entry, None
    for applied in applying:
        if applied.change and (now := applied.recheck) and now.finding == finding.id and finding.status != "known":
            shown = KnownEntry(finding.id, now.case, finding.op, finding.dtype, finding.message, now.cause, now.measure)
            yield shown, applied.entry


def _label(finding: Finding) -> str:
    target = ":".join((finding.adapter, finding.device, finding.mode))
    return " ".join((finding.severity, finding.kind, target, finding.op, finding.dtype, finding.stage))
