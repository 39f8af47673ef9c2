"""Turn the [[finding]] tables of a known file, of which format 1 has one for each witness, into entries for defects."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.parsing.toml_sections import Section
from layerdiff.reports.analysis.defects import telling
from layerdiff.reports.model.defect import Member
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.run import Recheck, Run, TargetRecord
from layerdiff.targets.choice import apis
from layerdiff.targets.names import devices_of

from . import known_file
from .defect_entry import DefectEntry
from .entry import KnownEntry, kind_of, placed_by
from .fault import Fault
from .known_file import DEFECTS, FINDINGS
from .known_file_edits import KnownText


def migrate(text: KnownText, run: Run) -> int:
    """Returns how many were turned. The run says which belong together, as far as it has met them.

    One stays if nothing says how it fails, or if it is of a function that is not installed here.
    """
    lookup = _Lookup(run)
    groups: defaultdict[Hashable, list[tuple[Section, KnownEntry, Member]]] = defaultdict(list)
    for section, table in text.tables(FINDINGS):
        entry = known_file.finding(table)
        if member := lookup.found(entry) or lookup.as_written(entry):
            # One that was fixed must not be revived by the rest of its defect.
            fixed = any(one.outcome == "passed" for one in lookup.rechecks[entry.key])
            groups[member.defect, entry.versions, fixed].append((section, entry, member))
    for group in groups.values():
        members = sorted((member for _, _, member in group), key=telling)
        made = (DefectEntry.of(one, lookup.target(one.finding), one.defect, "") for one in members)
        whole, old = functools.reduce(DefectEntry.widened, made), [entry for _, entry, _ in group]
        link, *links = dict.fromkeys(entry.link for entry in old if entry.link) or [""]
        reason = "\n".join(dict.fromkeys([*(entry.reason for entry in old), *links]))
        whole = replace(whole, entry=replace(whole.entry, reason=reason, link=link, versions=old[0].versions))
        text.replace([section for section, _, _ in group], DEFECTS, whole.as_fields())
    return sum(map(len, groups.values()))


def as_replayed(finding: Finding, recheck: Recheck) -> Member:
    """The witness of a replay. Merging may have left only another of the same defect, whose trigger it meets."""
    own = Witness(recheck.cause, recheck.case, finding.got, finding.want, finding.message, measure=recheck.measure)
    return _among(finding, own) or Member(finding, own)


def _among(finding: Finding, own: Witness) -> Member | None:
    facts = Fault.of(finding, own).facts(own.case)
    for witness in sorted(finding.causes, key=lambda witness: witness.case != own.case):
        if witness.case == own.case and own.measure.symptom in (witness.measure.symptom, ""):
            return Member(finding, witness)
        if facts.meet_any(witness.trigger):
            return Member(finding, replace(own, defect=witness.defect, root=witness.root, trigger=witness.trigger))
    return None


class _Lookup:
    def __init__(self, run: Run) -> None:
        self.run, self.targets = run, {target.name: target for target in run.targets}
        self.rechecks: defaultdict[Hashable, list[Recheck]] = defaultdict(list)
        self.findings: defaultdict[str, list[Finding]] = defaultdict(list)
        for recheck in run.rechecks:
            self.rechecks[recheck.key].append(recheck)
        for finding in (finding for finding in run.findings if finding.target in self.targets):
            self.findings[finding.id].append(finding)

    def target(self, finding: Finding) -> TargetRecord:
        return self.targets.get(finding.target) or TargetRecord("", finding.adapter, finding.device, finding.mode)

    def found(self, entry: KnownEntry) -> Member | None:
        for recheck in (one for one in self.rechecks[entry.key] if one.outcome == "failed"):
            for finding in (one for one in self.findings[recheck.finding] if one.target == recheck.target):
                return as_replayed(finding, recheck)
        holding = (one for one in self.findings[entry.id] if entry.holds_for(self.target(one).versions))
        met = (_among(finding, _witness(entry)) for finding in holding if not self.rechecks[entry.key])
        return next((member for member in met if member and member.witness.measure.symptom), None)

    def as_written(self, entry: KnownEntry) -> Member | None:
        for target, api in self._functions(entry.op) if entry.measure.symptom else ():
            if place := placed_by(entry.id, kind_of(target), api, entry.op, entry.dtype):
                where, witness = (
                    (target.adapter, target.device, target.mode, api, entry.op, entry.dtype),
                    _witness(entry),
                )
                shown = entry.cause, entry.case, "", "", entry.reason
                return Member(Finding(entry.id, "", *where, *place, *shown, 0, (witness,)), witness)
        return None

    def _functions(self, op: str) -> Iterator[tuple[TargetRecord, str]]:
        """The run's own come first, since only it knows the name of a user's kernel."""
        yield from ((self.target(one), one.api) for one in self.run.findings if one.op == op)
        for adapter in (adapter for adapter in ADAPTERS.values() if not adapter.plugin):
            kinds = [
                TargetRecord("", adapter.name, device, mode) for device in devices_of(adapter) for mode in adapter.modes
            ]
            yield from ((target, api) for target in kinds for api in apis(adapter.name, op))


def _witness(entry: KnownEntry) -> Witness:
    return Witness(entry.cause, entry.case, "", "", entry.reason, measure=entry.measure)
