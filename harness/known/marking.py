"""Mark a run's findings as new, worse or known, and list what it no longer has. Nothing is run here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.explain.matching import Fault, beyond
from layerdiff.reports.model.finding import Finding, Witness, led_by, urgency
from layerdiff.reports.model.run import Absence, Comparison, Passed, Run, TargetRecord
from layerdiff.targets.choice import apis

from .entry import AppliedEntry, KnownEntry
from .passed import KnownPasses


@dataclass(frozen=True)
class Source:
    """The known file, or the baseline."""

    kind: str  # known or baseline
    name: str
    entries: tuple[KnownEntry, ...]
    run: Run | None = None  # the baseline, without its results but for the cases that passed
    kept: tuple[KnownPasses, ...] = ()  # the known file's

    def predecessors(self, target: TargetRecord) -> list[TargetRecord]:
        """The baseline's target of this name, or else those with the same adapter, device and mode."""
        alike = [old for old in (self.run.targets if self.run else ()) if same_way(old, target)]
        return [old for old in alike if old.name == target.name] or alike

    def passed(self, target: TargetRecord, api: str, op: str, dtypes: Container[str]) -> list[str]:
        """The cases that must still pass."""
        names = {old.name for old in self.predecessors(target)}
        stored = (one for one in (self.run.passed if self.run else ()) if one.api == api and one.target in names)
        filed = (one for one in self.kept if one.op == op and any(own.takes_in(target, api) for own in one.on))
        groups: list[Passed | KnownPasses] = [*stored, *filed]
        return list(dict.fromkeys(case for one in groups if one.op == op and one.dtype in dtypes for case in one.cases))

    def applying(self, target: TargetRecord, api: str, op: str) -> list[AppliedEntry]:
        names = {"", *(old.name for old in self.predecessors(target))}
        own = (e for e in self.entries if e.op == op and e.target in names and e.holds_for(target.versions))
        return [applied for entry in own if (applied := entry.on(target, api))]


class _Mark(NamedTuple):
    status: str
    note: str = ""
    applied: AppliedEntry | None = None  # the one that covers it
    regression: bool = False


def same_way(one: TargetRecord | Finding, other: TargetRecord | Finding) -> bool:
    return (one.adapter, one.device, one.mode) == (other.adapter, other.device, other.mode)


def fault_of(finding: Finding, witness: Witness) -> Fault:
    return Fault(finding.dtype, finding.stage, finding.severity == "major", witness.cause, witness.measure)


def functions(run: Run, source: Source) -> dict[tuple[str, str, str], list[AppliedEntry]]:
    """By target, api and op: the entries that apply, each with what its replay showed."""
    targets = {target.name: target for target in run.targets}
    rechecks = {(recheck.target, recheck.key): recheck for recheck in run.rechecks}
    places = dict.fromkeys((tally.target, tally.api, tally.op) for tally in run.tallies)
    places |= dict.fromkeys((finding.target, finding.api, finding.op) for finding in run.findings)
    by_op = defaultdict(list)
    for entry in source.entries:
        by_op[entry.op].append(entry)
    chains = [op for op in by_op if JOIN in op and set(op.split(JOIN)) <= set(run.ops)]  # drawn or not
    for target in (target for target in run.targets if target.adapter in ADAPTERS):
        places |= dict.fromkeys((target.name, api, op) for op in chains for api in apis(target.adapter, op))
    return {
        (name, api, op): [
            applied.after(rechecks.get((name, applied.entry.key)), targets[name], api)
            for applied in replace(source, entries=tuple(by_op[op])).applying(targets[name], api, op)
        ]
        for name, api, op in places
        if name in targets
    }


def marked(run: Run, source: Source) -> Run:
    """In place of any earlier marks by a source of this kind. The known file's must come first."""
    applying = functions(run, source)
    kept = tuple(one for one in run.compared if one.source != source.kind)
    filed = {one.target for one in kept if one.source == "known"}
    findings, present, targets = [], set(), {target.name: target for target in run.targets}
    for finding in run.findings:
        own = applying.get((finding.target, finding.api, finding.op), [])
        regressed = {witness.case for witness in finding.causes if witness.regressed}
        if regressed and source.run and finding.target in targets:  # it may have passed in some other run than this
            regressed &= set(source.passed(targets[finding.target], finding.api, finding.op, [finding.dtype]))
        marks = [(witness, _mark(finding, witness, own, witness.case in regressed)) for witness in finding.causes]
        present |= {(finding.target, mark.applied.entry) for _, mark in marks if mark.applied}
        marks += [(marks[0][0], mark) for mark in _changes(finding, own)]
        findings.append(_with_marks(finding, marks, source.kind, decides=finding.target not in filed))
    absent = [one for one in run.absent if one.source != source.kind]
    absent += _absent(run, source, applying, present)
    compared = (*kept, *(_comparison(source, target) for target in run.targets))
    return replace(run, findings=tuple(findings), absent=tuple(dict.fromkeys(absent)), compared=compared)


def _mark(finding: Finding, witness: Witness, applying: Sequence[AppliedEntry], regressed: bool) -> _Mark:
    fault = fault_of(finding, witness)
    replays = [c for c in applying if c.recheck and (c.recheck.finding, c.entry.case) == (finding.id, witness.case)]
    replays = [c for c in replays if c.recheck and c.recheck.measure.symptom == fault.measure.symptom]
    if replays:
        applied = min(replays, key=lambda applied: bool(applied.change))
        return _changed(applied) if applied.change else _Mark("known", applied=applied)
    if regressed:  # however like a known fault it is, only an entry on this very case covers it
        applying = [applied for applied in applying if applied.entry.id == finding.id]
        if accepted := next((applied for applied in applying if applied.entry.case == witness.case), None):
            return _Mark("known", applied=accepted)
        return _Mark("worse" if applying else "new", "this case passed before", regression=True)
    # An entry that says nothing of its fault, and was not replayed, has only its id to go by.
    standing = [c for c in applying if c.stands or (c.outcome in ("", "unverified") and c.entry.id == finding.id)]
    reasons = [(beyond(c.fault, fault), c) for c in sorted(standing, key=lambda c: c.entry.id != finding.id)]
    if cover := next((applied for reason, applied in reasons if not reason), None):
        return _Mark("known", applied=cover)
    for reason, applied in reasons:
        if applied.entry.id == finding.id:
            return _Mark("worse", f"a fault that is not the known one: {reason}")
    if any(not beyond(replace(applied.fault, major=True), fault) for applied in standing):
        return _Mark("worse", "was minor, now major")
    mended = any(applied.entry.id == finding.id and applied.outcome == "passed" for applied in applying)
    return _Mark("new", "the old witness of this id passes, so this is another fault" if mended else "")


def _changed(applied: AppliedEntry) -> _Mark:
    milder = applied.fault.major and applied.recheck and applied.recheck.severity == "minor"
    return _Mark("changed" if milder else "worse", applied.change)


def _changes(finding: Finding, applying: Sequence[AppliedEntry]) -> Iterator[_Mark]:
    """Of replayed witnesses, which merging may have dropped. Two releases can each have an entry on one case."""
    replays = [(c, c.recheck) for c in applying if c.recheck and c.recheck.finding == finding.id]
    accepted = {(recheck.case, recheck.measure.symptom) for applied, recheck in replays if not applied.change}
    yield from (_changed(c) for c, recheck in replays if (recheck.case, recheck.measure.symptom) not in accepted)


def _pressure(mark: _Mark) -> int:
    return -1 if mark.regression else urgency(mark.status)


def _with_marks(finding: Finding, marks: Sequence[tuple[Witness, _Mark]], kind: str, decides: bool) -> Finding:
    """The most urgent witness leads, so that a finding's message is about what is new in it."""
    lead, mark = min(marks, key=lambda pair: (_pressure(pair[1]), not pair[1].note))
    urgent = urgency(mark.status) < urgency("known")
    if kind == "baseline":
        finding = replace(finding, change=mark.status if urgent else "unchanged", origin="")
    if mark.regression:
        finding = replace(finding, origin="regression")
    if not decides and finding.status:
        return replace(finding, note=finding.note or mark.note)
    causes = [replace(witness, status=own.status) for witness, own in marks[: len(finding.causes)]]
    entry = mark.applied.entry if mark.applied and kind == "known" else None
    finding = replace(finding, causes=tuple(causes), status=mark.status, link=entry.link if entry else "")
    position = next(index for index, (witness, _) in enumerate(marks) if witness is lead)
    return led_by(replace(finding, note=entry.reason if entry else mark.note), causes[position])


def _absent(
    run: Run,
    source: Source,
    applying: dict[tuple[str, str, str], list[AppliedEntry]],
    present: set[tuple[str, KnownEntry]],
) -> Iterator[Absence]:
    def absence(entry: KnownEntry, target: str, status: str, note: str = "") -> Absence:
        return Absence(target, source.kind, status, entry.id, entry.case, entry.op, entry.dtype, entry.reason, note)

    reached = {(tally.target, tally.op, tally.dtype) for tally in run.tallies}
    targets, used = {target.name: target for target in run.targets}, set()
    for (target, _, op), own in applying.items():
        for applied in own:
            entry = applied.entry
            used.add(entry)
            if applied.outcome == "failed" or (target, entry) in present:
                continue
            if applied.recheck:
                status = "fixed" if applied.outcome == "passed" else "not verified"
                yield absence(entry, target, status, applied.recheck.note)
            elif covers(reached, target, op, entry.dtype):
                yield absence(entry, target, "not verified", "not found again, and its witness was not replayed")
            else:
                yield absence(entry, target, "not run", f"the run did not reach it in {entry.dtype}")
    for entry in (entry for entry in source.entries if entry not in used):
        if entry.versions and any(op == entry.op and entry.on(targets[name], api) for name, api, op in applying):
            yield absence(entry, "", "not run", "outside its range of versions")
        else:
            yield absence(entry, "", "not run", "the run does not cover its op or target")


def covers(reached: set[tuple[str, str, str]], target: str, op: str, dtype: str) -> bool:
    """Whether a run with these targets, ops and dtypes takes in this op, or all links of this chain."""
    return (target, op, dtype) in reached or all((target, link, dtype) in reached for link in op.split(JOIN))


def _comparison(source: Source, target: TargetRecord) -> Comparison:
    if source.run is None:
        return Comparison(target.name, source.kind, source.name)
    before = source.predecessors(target)
    changes = [
        f"{name} {was.get(name, 'absent')} -> {now.get(name, 'absent')}"
        for old in before
        for was, now in ((old.versions, target.versions), (old.switches, target.switches))
        for name in dict.fromkeys([*was, *now])
        if was.get(name) != now.get(name) and was and now
    ]
    name = f"{', '.join(old.name for old in before)} of {source.name}" if before else ""
    return Comparison(target.name, source.kind, name, tuple(dict.fromkeys(changes)))
