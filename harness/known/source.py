"""What a run is held against: the known file, or the baseline."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from layerdiff.reports.model.run import Passed, Run, TargetRecord

from .entry import AppliedEntry, KnownEntry, kind_of
from .passed import KnownPasses


@dataclass(frozen=True)
class AcceptedBuild:
    """A build of which a run was accepted."""

    target: str  # adapter:device:mode
    fingerprint: str
    ops: tuple[str, ...]  # that the run had


@dataclass(frozen=True)
class Source:
    kind: str  # known or baseline
    name: str
    entries: tuple[KnownEntry, ...]
    run: Run | None = None  # the baseline, without its results but for the cases that passed
    kept: tuple[KnownPasses, ...] = ()  # the last two are the known file's
    builds: tuple[AcceptedBuild, ...] = ()

    def predecessors(self, target: TargetRecord) -> list[TargetRecord]:
        """The baseline's target of this name, or else those with the same adapter, device and mode."""
        alike = [old for old in (self.run.targets if self.run else ()) if kind_of(old) == kind_of(target)]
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
        own = (e for e in self.entries if op in e.ops and e.target in names and e.holds_for(target.versions))
        return [applied for entry in own if (applied := entry.on(target, api, op))]
