"""Take a run's findings into the known file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import known_file
from .entry import Claim, Entry
from .marking import Source, fault_of, functions, marked
from .matching import worsened
from .reports.finding import Finding
from .reports.fold import ordered
from .reports.message import witnesses
from .reports.run import Absence, Run
from .reports.text import one_line

_REASON_CHARACTERS = 240
Key = tuple[str, str, str]


@dataclass(frozen=True)
class Accepted:
    added: int
    updated: int
    total: int
    fixed: tuple[Absence, ...]


def accept(run: Run, path: Path, reason: str | None = None) -> Accepted:
    """Add an entry for each witness that the file does not cover, and update those whose witness has changed."""
    file = known_file.opened(path)
    source = Source("known", path.name, tuple(known_file.entries(file)))
    run = marked(replace(run, compared=()), source)
    claims = functions(run, source)
    # An entry that is still right on one target must not be rewritten for another.
    intact = {c.entry for own in claims.values() for c in own if c.outcome == "failed" and not c.change}
    due: dict[Key, tuple[Entry, str]] = {}
    successors: dict[int, Key] = {}
    for finding in ordered(run.findings):
        for entry, old in _uncovered(finding, claims.get((finding.target, finding.api, finding.op), [])):
            entry = replace(entry, reason=reason or one_line(entry.reason, _REASON_CHARACTERS))
            first = due.get(entry.key, (entry,))[0]  # two targets may share a witness
            errors = [error for error in (first.measure.error, entry.measure.error) if error is not None]
            measure = replace(first.measure.widened(entry.measure), error=max(errors, default=None))
            due[entry.key] = replace(first, measure=measure), _label(finding)
            if old and old not in intact:
                successors |= {n: entry.key for n, other in enumerate(source.entries) if other == old}
    changed = {position: due[key] for position, key in successors.items()}
    added = [new for key, new in due.items() if key not in successors.values()]
    if added or changed or not path.exists():
        known_file.save(file, changed, added)
    fixed = tuple(one for one in run.absent if (one.source, one.status) == ("known", "fixed"))
    return Accepted(len(added), len(changed), len(source.entries) + len(added), fixed)


def _uncovered(finding: Finding, claims: Sequence[Claim]) -> Iterator[tuple[Entry, Entry | None]]:
    """The entries that the finding needs, each with the one on the same case that it outdates, if any."""
    for witness in witnesses(finding):
        entry, fault = Entry.of(finding, witness), fault_of(finding, witness)
        unreplayed = (claim for claim in claims if not claim.recheck and claim.entry.key == entry.key)
        yield from ((entry, claim.entry) for claim in unreplayed if worsened(claim.fault, fault))
        if witness.status != "known":
            yield entry, None
    for claim in claims:
        if claim.change and (now := claim.recheck) and now.finding == finding.id and finding.status != "known":
            shown = Entry(finding.id, now.case, finding.op, finding.dtype, finding.message, now.cause, now.measure)
            yield shown, claim.entry


def _label(finding: Finding) -> str:
    target = ":".join((finding.adapter, finding.device, finding.mode))
    return " ".join((finding.severity, finding.kind, target, finding.op, finding.dtype, finding.stage))
