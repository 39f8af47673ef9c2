"""Mark a run's findings as new, worse or known, and list what it no longer has. Nothing is run here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.reports.model.finding import ORIGINS, REGRESSION, Finding, Witness, led_by, urgency
from layerdiff.reports.model.run import Absence, Comparison, Run, TargetRecord
from layerdiff.targets.choice import apis

from .entry import AppliedEntry, KnownEntry
from .fault import Fault
from .source import Source


class _Mark(NamedTuple):
    status: str
    note: str = ""
    applied: AppliedEntry | None = None  # the one that covers it
    regression: bool = False


def functions(run: Run, source: Source) -> dict[tuple[str, str, str], list[AppliedEntry]]:
    """By target, api and op: the entries that apply, each with what its replay showed."""
    targets = {target.name: target for target in run.targets}
    rechecks = {(recheck.target, recheck.key): recheck for recheck in run.rechecks}
    places = dict.fromkeys((tally.target, tally.api, tally.op) for tally in run.tallies)
    places |= dict.fromkeys((finding.target, finding.api, finding.op) for finding in run.findings)
    by_op = defaultdict(list)
    for entry in source.entries:
        for op in entry.ops:
            by_op[op].append(entry)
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
        unknown = min(marks, key=lambda pair: _pressure(pair[1]))[0]
        marks += [(unknown, mark) for mark in _changes(finding, own)]
        findings.append(_with_marks(finding, marks, source.kind, decides=finding.target not in filed))
    absent = [one for one in run.absent if one.source != source.kind]
    absent += _absent(run, source, applying, present)
    compared = (*kept, *(_comparison(source, target) for target in run.targets))
    return replace(run, findings=tuple(findings), absent=tuple(dict.fromkeys(absent)), compared=compared)


def with_origin(finding: Finding) -> Finding:
    """That of its most pressing witness. The note is its first witness's."""
    origin = min(filter(None, (one.origin for one in finding.causes)), key=_rank_of_origin, default="")
    return replace(finding, origin=origin, note=finding.causes[0].note or finding.note)


def _rank_of_origin(origin: str) -> int:
    return ORIGINS.index(origin) if origin in ORIGINS else 0


def _mark(finding: Finding, witness: Witness, applying: Sequence[AppliedEntry], regressed: bool) -> _Mark:
    shown = finding.id, witness.case, witness.measure.symptom
    if replays := [c for c in applying if (r := c.recheck) and (r.finding, r.case, r.measure.symptom) == shown]:
        applied = min(replays, key=lambda applied: bool(applied.change))
        return _changed(applied) if applied.change else _Mark("known", applied=applied)
    own = [c for c in applying if c.entry.id == finding.id or (witness.defect and c.entry.defect == witness.defect)]
    if regressed:  # however like a known fault it is, only an entry that names this very case covers it
        if accepted := next((c for c in own if witness.case in (c.entry.case, *c.entry.lost)), None):
            return _Mark("known", applied=accepted)
        return _Mark("worse" if own else "new", "this case passed before", regression=True)
    facts = Fault.of(finding, witness).facts(witness.case)
    if cover := next((c for c in (*own, *applying) if facts.meet_any(c.trigger)), None):
        return _Mark("known", applied=cover)
    # An entry that says nothing of its fault, and was not replayed, has only its id to go by.
    if bare := next((c for c in own if not c.trigger and c.outcome in ("", "unverified")), None):
        return _Mark("known", applied=bare)
    if clauses := [clause for applied in own for clause in applied.trigger]:
        missed = min(([one for one in clause.conditions if not facts.fit(one)] for clause in clauses), key=len)
        return _Mark("worse", f"it is outside the known trigger, by its {', '.join(one.fact for one in missed)}")
    return _Mark("new", "the old witness passes, so this is another fault" if own else "")


def _changed(applied: AppliedEntry) -> _Mark:
    milder = applied.fault and applied.fault.major and applied.recheck and applied.recheck.severity == "minor"
    return _Mark("changed" if milder else "worse", applied.change, regression=not milder)


def _changes(finding: Finding, applying: Sequence[AppliedEntry]) -> Iterator[_Mark]:
    """Of replayed witnesses, which merging may have dropped. Two releases can each have an entry on one case."""
    replays = [(c, c.recheck) for c in applying if c.recheck and c.recheck.finding == finding.id]
    accepted = {(recheck.case, recheck.measure.symptom) for applied, recheck in replays if not applied.change}
    yield from (_changed(c) for c, recheck in replays if (recheck.case, recheck.measure.symptom) not in accepted)


def _pressure(mark: _Mark) -> tuple[bool, int, bool]:
    return not mark.regression, urgency(mark.status), not mark.note


def _with_marks(finding: Finding, marks: Sequence[tuple[Witness, _Mark]], kind: str, decides: bool) -> Finding:
    """The most urgent witness leads, so that a finding's message is about what is new in it."""
    worst = [min((own for one, own in marks if one is witness), key=_pressure) for witness in finding.causes]
    mark = min(worst, key=_pressure)
    if kind == "baseline":
        finding = replace(finding, change=mark.status if urgency(mark.status) < urgency("known") else "unchanged")
    if not decides and finding.status:
        causes = tuple(_beside_file(*pair) for pair in zip(finding.causes, worst, strict=True))
        return with_origin(replace(finding, causes=causes, note=finding.note or mark.note))
    causes = tuple(_decided(*pair, kind) for pair in zip(finding.causes, worst, strict=True))
    lead = causes[worst.index(mark)]
    return with_origin(led_by(replace(finding, causes=causes, status=mark.status, link=lead.link, note=""), lead))


def _decided(witness: Witness, mark: _Mark, kind: str) -> Witness:
    witness = replace(
        witness, status=mark.status, origin=REGRESSION if mark.regression else "", note=mark.note, link=""
    )
    if not mark.applied or kind != "known":
        return witness
    entry = mark.applied.entry
    named = replace(witness, defect=entry.defect, root=witness.root or entry.root) if entry.extent else witness
    return replace(named, note=entry.reason, link=entry.link)


def _beside_file(witness: Witness, mark: _Mark) -> Witness:
    """What the baseline adds to the known file's mark. A regression stays one from night to night."""
    inherited = mark.applied.entry.origin if mark.applied and witness.status != "known" else ""
    if REGRESSION in (witness.origin, inherited) or mark.regression:
        since = "it was a regression in the baseline already" if inherited == REGRESSION else ""
        return replace(witness, origin=REGRESSION, note=witness.note or mark.note or since)
    return replace(witness, origin=inherited or witness.origin)


def _absent(
    run: Run,
    source: Source,
    applying: dict[tuple[str, str, str], list[AppliedEntry]],
    present: set[tuple[str, KnownEntry]],
) -> Iterator[Absence]:
    def absence(entry: KnownEntry, target: str, status: str, note: str = "") -> Absence:
        return Absence(target, source.kind, status, entry.name, entry.case, entry.op, entry.dtype, entry.reason, note)

    reached = {(tally.target, tally.op, tally.dtype) for tally in run.tallies}
    targets, used, met = {target.name: target for target in run.targets}, set[KnownEntry](), {e for _, e in present}
    for (target, _, op), own in applying.items():
        for applied in own:
            entry = applied.entry
            used |= {entry} if applied.fault else set()
            if applied.outcome == "failed" or (target, entry) in present or not applied.fault:
                continue
            if applied.recheck:
                status = "fixed" if applied.outcome == "passed" else "not verified"
                yield absence(entry, target, status, applied.recheck.note)
            elif covers(reached, target, op, entry.dtype):
                yield absence(entry, target, "not verified", "not found again, and its witness was not replayed")
            else:
                yield absence(entry, target, "not run", f"the run did not reach it in {entry.dtype}")
    for entry in (entry for entry in source.entries if entry not in used and entry not in met):
        if entry.versions and any(op in entry.ops and entry.on(targets[name], api, op) for name, api, op in applying):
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
