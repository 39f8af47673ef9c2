"""An entry: a defect or a finding that was seen before, with its witness. It is of the known file or a baseline."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from layerdiff.adapters.call import Stage
from layerdiff.reports.model.finding import KINDS, SEVERITIES, Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure
from layerdiff.reports.model.run import Recheck, TargetRecord
from layerdiff.reports.model.trigger import Clause

from .fault import Fault, worsened

Ranges = tuple[tuple[str, str], ...]  # packages and their ranges of versions. No name means the framework itself


@dataclass(frozen=True)
class Extent:
    """The functions that have a defect."""

    targets: tuple[str, ...]  # each as adapter:device:mode
    apis: tuple[str, ...]
    ops: tuple[str, ...]

    def takes_in(self, target: TargetRecord, api: str, op: str) -> bool:
        return op in self.ops and api in self.apis and kind_of(target) in self.targets

    def __or__(self, other: Extent) -> Extent:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Extent(*(tuple(dict.fromkeys((*own, *more))) for own, more in pairs))


@dataclass(frozen=True)
class KnownEntry:
    """Its id, case, op, dtype, cause and measure are its witness's. With no extent it is for that function alone."""

    id: str  # of a finding
    case: str
    op: str
    dtype: str
    reason: str
    cause: str = ""
    measure: Measure = field(default_factory=Measure)
    link: str = ""
    versions: Ranges = ()
    target: str = ""  # in the baseline. An entry of the known file serves any
    regressed: bool = False  # as of a witness in the baseline
    origin: str = ""  # likewise
    defect: str = ""
    root: str = ""
    trigger: tuple[Clause, ...] = ()
    extent: Extent | None = None
    lost: tuple[str, ...] = ()  # cases that once passed, and whose failure has been accepted

    @classmethod
    def of(cls, finding: Finding, witness: Witness) -> KnownEntry:
        shown = witness.message, witness.cause, witness.measure
        entry = cls(finding.id, witness.case, finding.op, finding.dtype, *shown, target=finding.target)
        return replace(
            entry, **{key: getattr(witness, key) for key in ("regressed", "origin", "defect", "root", "trigger")}
        )

    @property
    def key(self) -> tuple[str, str, str]:
        """What a replay answers to."""
        return self.id, self.case, self.measure.symptom

    @property
    def ops(self) -> tuple[str, ...]:
        return self.extent.ops if self.extent else (self.op,)

    @property
    def name(self) -> str:
        """The id by which its file has it."""
        return self.defect if self.extent else self.id

    def holds_for(self, versions: Mapping[str, str]) -> bool:
        return within(self.versions, versions)

    def on(self, target: TargetRecord, api: str, op: str) -> AppliedEntry | None:
        """None if it does not speak for this function."""
        if self.extent and not self.extent.takes_in(target, api, op):
            return None
        if op == self.op and (found := placed_by(self.id, kind_of(target), api, op, self.dtype)):
            stage, kind, severity = found
            return AppliedEntry(self, kind, Fault(self.dtype, stage, severity == "major", self.cause, self.measure))
        return AppliedEntry(self) if self.extent else None


@dataclass(frozen=True)
class AppliedEntry:
    """An entry on one function, with what its witness did there, if it was replayed."""

    entry: KnownEntry
    kind: str = ""
    fault: Fault | None = None  # of its witness, if that is of this function
    recheck: Recheck | None = None
    change: str = ""  # how the witness now fails otherwise

    def after(self, recheck: Recheck | None, target: TargetRecord, api: str) -> AppliedEntry:
        """What the entry left unsaid is taken from a witness that still fails."""
        entry, old = self.entry, self.fault
        if recheck is None or old is None:
            return self
        if not (now := placed_by(recheck.finding, kind_of(target), api, entry.op, entry.dtype)):
            return replace(self, recheck=recheck)
        stage, kind, severity = now
        seen, was = Fault(entry.dtype, stage, severity == "major", recheck.cause, recheck.measure), old.measure
        change = worsened(old, seen)
        if not change and not was.symptom and kind != self.kind:
            change = f"was of kind {self.kind}, now {kind}: {seen.measure.symptom}"
        if change:
            return replace(self, recheck=recheck, change=change)
        said = {name: value for name, value in vars(was).items() if value is not None and was.symptom}
        fault = replace(old, cause=old.cause or seen.cause, measure=replace(seen.measure, **said))
        return replace(self, recheck=recheck, fault=fault)

    @property
    def outcome(self) -> str:
        return self.recheck.outcome if self.recheck else ""

    @property
    def trigger(self) -> tuple[Clause, ...]:
        """What it covers here. Once its witness passes, a fault like it is another fault."""
        if self.fault and self.outcome == "passed" and not self.fault.erratic:
            return ()
        return self.entry.trigger or ((self.fault.clause,) if self.fault and self.fault.measure.symptom else ())


def kind_of(target: TargetRecord | Finding) -> str:
    return f"{target.adapter}:{target.device}:{target.mode}"


def within(ranges: Ranges, versions: Mapping[str, str]) -> bool:
    by_name = {name.lower(): version for name, version in versions.items()}
    by_name[""] = next(iter(versions.values()), "")
    try:
        return all(
            SpecifierSet(allowed).contains(Version(by_name.get(name, "")), prereleases=True) for name, allowed in ranges
        )
    except InvalidVersion:
        return False


def placed_by(identity: str, target: str, api: str, op: str, dtype: str) -> tuple[str, str, str] | None:
    """The stage, kind and severity of a finding's id, if it is one of this function's."""
    return _ids(target, api, op, dtype).get(identity)


@functools.lru_cache(maxsize=1024)
def _ids(target: str, api: str, op: str, dtype: str) -> dict[str, tuple[str, str, str]]:
    """An id is a hash, but a function has so few that each can be tried."""
    places = itertools.product(get_args(Stage), KINDS, SEVERITIES)
    return {id_of(target, api, op, dtype, *place): place for place in places}


def id_of(target: str, api: str, op: str, dtype: str, stage: str, kind: str, severity: str) -> str:
    adapter, device, mode = target.split(":")
    where = {"adapter": adapter, "device": device, "mode": mode, "api": api, "op": op, "dtype": dtype}
    return finding_id(**where, stage=stage, kind=kind, severity=severity)
