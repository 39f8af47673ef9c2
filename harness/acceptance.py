"""Take a run's findings into the known file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from . import known_file
from .entry import Claim, Entry
from .marking import Source, fault_of, functions, marked
from .matching import worsened
from .reports.finding import Finding, Witness
from .reports.fold import ordered
from .reports.message import witnesses
from .reports.run import Absence, Run
from .reports.text import one_line

_REASON_CHARACTERS = 240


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
    added: dict[tuple[str, str, str], tuple[Entry, str]] = {}
    changed: dict[int, tuple[Entry, str]] = {}
    for finding in ordered(run.findings):
        own = claims.get((finding.target, finding.api, finding.op), [])
        for witness in witnesses(finding):
            entry = replace(Entry.of(finding, witness), reason=reason or one_line(witness.message, _REASON_CHARACTERS))
            outdated = [c.entry for c in own if c.entry not in intact and _outdates(finding, witness, c)]
            positions = [n for n, old in enumerate(source.entries) if old in outdated and n not in changed]
            if positions:
                changed |= dict.fromkeys(positions, (entry, _label(finding)))
            elif witness.status != "known" or outdated:
                first = added.get(entry.key, (entry,))[0]  # two targets may share a witness
                errors = [error for error in (first.measure.error, entry.measure.error) if error is not None]
                measure = replace(first.measure.widened(entry.measure), error=max(errors, default=None))
                added[entry.key] = replace(first, measure=measure), _label(finding)
    for entry, _ in changed.values():
        added.pop(entry.key, None)
    if added or changed or not path.exists():
        known_file.save(file, changed, list(added.values()))
    fixed = tuple(one for one in run.absent if (one.source, one.status) == ("known", "fixed"))
    return Accepted(len(added), len(changed), len(source.entries) + len(added), fixed)


def _outdates(finding: Finding, witness: Witness, claim: Claim) -> bool:
    """Whether this is the entry's own witness, and now fails otherwise."""
    if claim.entry.case != witness.case:
        return False
    fault = fault_of(finding, witness)
    if claim.recheck:
        shown = claim.recheck.finding == finding.id and claim.recheck.measure.symptom == fault.measure.symptom
        return shown and bool(claim.change)
    return claim.entry.key == Entry.of(finding, witness).key and bool(worsened(claim.fault, fault))


def _label(finding: Finding) -> str:
    target = ":".join((finding.adapter, finding.device, finding.mode))
    return " ".join((finding.severity, finding.kind, target, finding.op, finding.dtype, finding.stage))
