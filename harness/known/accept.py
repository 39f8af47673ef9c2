"""Take a run's defects into the known file."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from layerdiff.adapters.chain import JOIN
from layerdiff.parsing.toml_sections import Section
from layerdiff.reports.analysis.defects import defects, telling
from layerdiff.reports.model.defect import Member
from layerdiff.reports.model.run import Absence, Run
from layerdiff.reports.model.text import one_line

from . import defect_entry, known_file
from .accept_passes import keep_passes
from .defect_entry import MEASURED, DefectEntry
from .entry import kind_of
from .known_file import BUILDS, DEFECTS
from .known_file_edits import KnownText, locked
from .marking import functions, marked
from .migration import as_replayed, migrate

_REASON_CHARACTERS = 240


@dataclass(frozen=True)
class Accepted:
    added: int
    updated: int
    total: int
    migrated: int  # entries for findings, which are now part of those for defects
    passed: int  # cases that were added to those which must still pass
    fixed: tuple[Absence, ...]


def accept_run(run: Run, path: Path, reason: str | None = None) -> Accepted:
    """Add an entry for each defect that the file lacks, and bring those up to date that have spread or changed."""
    with locked(path):
        text, run = KnownText(known_file.opened(path)), replace(run, compared=())
        fixed = tuple(
            one for one in marked(run, text.source()).absent if (one.source, one.status) == ("known", "fixed")
        )
        migrated, entries = migrate(text, run), _Entries(text, run, reason)
        entries.follow_witnesses()
        entries.cover_the_rest()
        passed = keep_passes(text, run, entries.entered)
        _keep_builds(text, run)
        if text.changed or not path.exists():
            text.save()
        return Accepted(entries.added, len(entries.updated), len(text.source().entries), migrated, passed, fixed)


class _Entries:
    def __init__(self, text: KnownText, run: Run, reason: str | None) -> None:
        self.text, self.run, self.reason = text, run, reason
        self.targets = {target.name: target for target in run.targets}
        self.filed = {section: defect_entry.read(table)[0] for section, table in text.tables(DEFECTS)}
        self.added, self.updated = 0, set[Section]()
        self.entered: set[tuple[str, str]] = set()  # the ops and dtypes that the file covers more of

    def follow_witnesses(self) -> None:
        """An entry whose witness now fails otherwise is rewritten, unless it is still right on another target."""
        applying = [one for own in functions(self.run, self.text.source()).values() for one in own]
        intact = {one.key for one in (a.recheck for a in applying if not a.change) if one and one.outcome == "failed"}
        findings = {(finding.target, finding.id): finding for finding in self.run.findings}
        for applied in applying:
            if not (applied.change and (now := applied.recheck) and (shown := findings.get((now.target, now.finding)))):
                continue
            member = as_replayed(shown, now)
            section = next((key for key, own in self.filed.items() if own.entry == applied.entry), None)
            new = self._made([member], member.defect)
            if section and applied.entry.key not in intact:
                self._succeed(section, new)
            elif all(own.entry.key != new.entry.key for own in self.filed.values()):
                self._add(new)

    def cover_the_rest(self) -> None:
        run = marked(self.run, self.text.source())
        mended = {one.key for one in run.rechecks if one.outcome == "passed"}
        for defect in defects(run.findings):
            members = [one for one in defect.members if one.status != "known" and one.finding.target in self.targets]
            while members:
                section = self._holding(defect.id, members[0])
                own = [one for one in members if self._holding(defect.id, one) is section]
                members, new = [one for one in members if one not in own], self._made(own, defect.id)
                if section is None:
                    self._add(new)
                elif self.filed[section].entry.key in mended:
                    self._succeed(section, new)
                else:
                    self._rewrite(section, self.filed[section].widened(new))

    def _holding(self, defect: str, member: Member) -> Section | None:
        """Two releases can each have an entry for one defect."""
        versions = self.targets[member.finding.target].versions
        own = (key for key, one in self.filed.items() if one.entry.defect == defect and one.entry.holds_for(versions))
        return next(own, None)

    def _made(self, members: list[Member], defect: str) -> DefectEntry:
        members = sorted(members, key=telling)
        self.entered |= {(finding.op, finding.dtype) for finding, _ in members}
        reason = self.reason or one_line(members[0].witness.message, _REASON_CHARACTERS)
        made = (DefectEntry.of(one, self.targets[one.finding.target], defect, reason) for one in members)
        return functools.reduce(DefectEntry.widened, made)

    def _add(self, new: DefectEntry) -> None:
        self.filed[self.text.add(DEFECTS, new.as_fields())] = new
        self.added += 1

    def _succeed(self, section: Section, new: DefectEntry) -> None:
        """It gets another witness, and keeps its trigger only if it is still the same defect."""
        old = self.filed[section]
        new = new.widened(old) if new.entry.defect == old.entry.defect else new
        self._rewrite(section, replace(new, entry=replace(new.entry, versions=old.entry.versions)))

    def _rewrite(self, section: Section, new: DefectEntry) -> None:
        was, now = self.filed[section].as_fields(), new.as_fields()
        if changes := {key: now[key] for key in MEASURED if now[key] != was[key]}:
            self.text.rewrite(section, changes)
            self.filed[section] = new
            self.updated.add(section)


def _keep_builds(text: KnownText, run: Run) -> None:
    """What a later run of the very same build finds beyond the file has been there all along."""
    filed = [(section, known_file.build(table)) for section, table in text.tables(BUILDS)]
    for target in (target for target in run.targets if target.build):
        ops = {tally.op for tally in run.tallies if tally.target == target.name and JOIN not in tally.op}
        same = [pair for pair in filed if (pair[1].target, pair[1].fingerprint) == (kind_of(target), target.build)]
        if not same and ops:
            about = ", ".join(f"{name} {version}" for name, version in target.versions.items())
            text.add(
                BUILDS, {"target": kind_of(target), "about": about, "fingerprint": target.build, "ops": sorted(ops)}
            )
        elif same and not ops <= set(same[0][1].ops):
            text.rewrite(same[0][0], {"ops": sorted({*ops, *same[0][1].ops})})
