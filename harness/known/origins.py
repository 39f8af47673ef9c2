"""Whether a fault that is not known is a regression or was only newly found. docs/nightly.md lists the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from layerdiff.adapters.chain import JOIN
from layerdiff.reports.model.finding import NEWLY_FOUND, REGRESSION, UNDECIDED, Finding, Witness
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.targets.config import Config
from layerdiff.targets.stand_in import named_subjects, stand_in
from layerdiff.targets.workers import Target

from .entry import KnownEntry, kind_of
from .expectations import Expectations
from .fault import Fault, worsened
from .marking import with_origin
from .recheck import recheck
from .source import Source

_DOUBT = "it may be a regression"


class _Origin(NamedTuple):
    name: str
    why: str


def traced(run: Run, expectations: Expectations, config: Config) -> Run:
    """Marking has found the regressions that a replay shows. This decides the rest."""
    if not expectations:
        return run
    origins: dict[int, _Origin] = {}  # by the identity of a witness
    for record in run.targets:
        evidence, doubtful = _Evidence(run, record, expectations.sources), []
        for finding in (finding for finding in run.findings if finding.target == record.name):
            fresh = finding.change in ("new", "worse") and finding.status == "known"
            for witness in (w for w in finding.causes if (w.status != "known" or fresh) and not evidence.settled(w)):
                if origin := evidence.of(finding, witness):
                    origins[id(witness)] = origin
                else:
                    doubtful.append((finding, witness))
        origins |= dict(evidence.by_rerun(doubtful, config)) if doubtful else {}

    def told(witness: Witness) -> Witness:
        if (origin := origins.get(id(witness))) is None or witness.origin == origin.name == REGRESSION:
            return witness
        kept = [part for part in witness.note.split("; ") if part and not part.startswith((origin.why, _DOUBT))]
        note = witness.note if witness.status == "known" else "; ".join((origin.why, *kept))
        return replace(witness, origin=origin.name, note=note)

    findings = (with_origin(replace(finding, causes=tuple(map(told, finding.causes)))) for finding in run.findings)
    return replace(run, findings=tuple(findings))


class _Evidence:
    """About one target."""

    def __init__(self, run: Run, record: TargetRecord, sources: Sequence[Source]) -> None:
        self.run, self.record = run, record
        self.baseline = next((source for source in sources if source.run), None)
        self.old = next(iter(self.baseline.predecessors(record)), None) if self.baseline else None
        self.filed = any(one.source == "known" for one in run.compared)
        self.with_file = any(source.kind == "known" for source in sources)
        self.builds = [one for source in sources for one in source.builds if one.target == kind_of(record)]

    def settled(self, witness: Witness) -> bool:
        """In a comparison of stored runs, the known file that has decided it is not at hand."""
        return self.filed and not self.with_file and witness.origin == NEWLY_FOUND

    def of(self, finding: Finding, witness: Witness) -> _Origin | None:
        same = self.accepted(finding.op) or self.unchanged(finding.op)
        if witness.origin == REGRESSION and not (same and Fault.of(finding, witness).erratic):
            return _Origin(REGRESSION, "")
        if self.accepted(finding.op):
            return _Origin(NEWLY_FOUND, "this very build was accepted into the known file")
        if witness.origin in (UNDECIDED, NEWLY_FOUND) and finding.change == "unchanged":
            return _Origin(witness.origin, "the baseline has it too, and there it was " + witness.origin)
        if same:
            return _Origin(NEWLY_FOUND, "the build is the very same as in the baseline")
        if self.drawn_before(finding, witness):
            return _Origin(REGRESSION, "the baseline drew the same cases, and found nothing there")
        return None

    def accepted(self, op: str) -> bool:
        """A run of a few ops does not speak for the others, if the file has those from another build."""
        own = [one for one in self.builds if one.fingerprint == self.record.build]
        later = (link for link in op.split(JOIN) if not any(link in one.ops for one in own))
        return bool(own) and not any(link in one.ops for link in later for one in self.builds)

    def unchanged(self, op: str) -> bool:
        """If the baseline left the op out, it may have been broken since the file was written."""
        if not (self.baseline and self.baseline.run and self.old and self.old.build == self.record.build != ""):
            return False
        return not self.filed or set(op.split(JOIN)) <= set(self.baseline.run.ops)

    def drawn_before(self, finding: Finding, witness: Witness) -> bool:
        if not (self.baseline and (old := self.baseline.run) and self.old):
            return False
        plans = [(run.seed, run.cases_per_op, run.version, run.dtypes, run.quick) for run in (old, self.run)]
        whole = not (old.interrupted or old.problems or old.shard or old.budget)
        place = self.old.name, finding.op, finding.dtype
        untouched = all((e.target, e.op, e.dtype) != place for e in self.baseline.entries)
        replayed = any((one.target, one.case) == (finding.target, witness.case) for one in self.run.rechecks)
        drawn = plans[0] == plans[1] and whole and finding.op in old.ops and finding.op not in self.old.lacks
        return drawn and untouched and not replayed

    def by_rerun(self, doubtful: Sequence[tuple[Finding, Witness]], config: Config) -> Iterator[tuple[int, _Origin]]:
        """On the baseline's build, or else on the last that was accepted, if the user still has it."""
        accepted = [replace(self.record, build=one.fingerprint) for one in self.builds[-1:]]
        old = next((one for one in (self.old, *accepted) if one and one.build != self.record.build), self.old)
        if old is None or (old.build and old.build == self.record.build):
            yield from ((id(witness), self.undecided()) for _, witness in doubtful)
            return
        with stand_in(old, config) as target:
            # With no fingerprint, a build that has changed under one version would stand in for itself.
            trusted = target if old.build or old.versions != self.record.versions else None
            for finding, witness in doubtful:
                yield id(witness), _on_old_build(trusted, old, finding, witness) or self.undecided()

    def undecided(self) -> _Origin:
        if not self.record.build:
            why = "this target's build has no fingerprint"
        elif self.builds or (self.old and self.old.build):
            why = "the build has changed, and the old one could not be run on this case"
        else:
            why = "no earlier build is on record"
        return _Origin(UNDECIDED, f"{_DOUBT}: {why}")


def _on_old_build(target: Target | None, record: TargetRecord, finding: Finding, witness: Witness) -> _Origin | None:
    applied = KnownEntry.of(finding, witness).on(record, finding.api, finding.op)
    for subject in named_subjects(target, record, finding.api, finding.op) if applied else ():
        assert applied
        done, there, _ = recheck(subject, applied)
        if done.outcome == "passed":
            return _Origin(REGRESSION, "the old build passes this case")
        if there:
            now = Fault.of(finding, replace(witness, measure=replace(witness.measure, plain=None)))
            change = worsened(Fault.of(there, there.causes[0]), now)
            if change and (now.major or there.severity == "minor"):
                return _Origin(REGRESSION, f"the old build fails this case otherwise: {change}")
            return _Origin(NEWLY_FOUND, "the old build fails this case too")
    return None
