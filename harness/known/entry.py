"""An entry: one witness of an earlier finding, from the known file or from a baseline."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from layerdiff.adapters.call import Stage
from layerdiff.explain.matching import Fault, worsened
from layerdiff.reports.model.causes import Trait
from layerdiff.reports.model.finding import KINDS, SEVERITIES, Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure
from layerdiff.reports.model.run import Recheck, TargetRecord

Ranges = tuple[tuple[str, str], ...]  # packages and their ranges of versions. No name means the framework itself


@dataclass(frozen=True)
class KnownEntry:
    id: str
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

    @classmethod
    def of(cls, finding: Finding, witness: Witness) -> KnownEntry:
        shown = witness.message, witness.cause, witness.measure
        return cls(
            finding.id,
            witness.case,
            finding.op,
            finding.dtype,
            *shown,
            target=finding.target,
            regressed=witness.regressed,
        )

    @property
    def key(self) -> tuple[str, str, str]:
        """What a replay answers to."""
        return self.id, self.case, self.measure.symptom

    def holds_for(self, versions: Mapping[str, str]) -> bool:
        return within(self.versions, versions)

    def on(self, target: TargetRecord, api: str) -> AppliedEntry | None:
        """None if the id is not one of this function's."""
        found = _ids(target.adapter, target.device, target.mode, api, self.op, self.dtype).get(self.id)
        if found is None:
            return None
        stage, kind, severity = found
        return AppliedEntry(self, kind, Fault(self.dtype, stage, severity == "major", self.cause, self.measure))


@dataclass(frozen=True)
class AppliedEntry:
    """An entry on one target, with what its witness did there, if it was replayed."""

    entry: KnownEntry
    kind: str
    fault: Fault
    recheck: Recheck | None = None
    change: str = ""  # how the witness now fails otherwise

    def after(self, recheck: Recheck | None, target: TargetRecord, api: str) -> AppliedEntry:
        """What the entry left unsaid is taken from a witness that still fails."""
        now = replace(self.entry, id=recheck.finding).on(target, api) if recheck else None
        if recheck is None or now is None:
            return replace(self, recheck=recheck)
        seen, was = replace(now.fault, cause=recheck.cause, measure=recheck.measure), self.fault.measure
        change = worsened(self.fault, seen)
        if not change and not was.symptom and now.kind != self.kind:
            change = f"was of kind {self.kind}, now {now.kind}: {seen.measure.symptom}"
        if change:
            return replace(self, recheck=recheck, change=change)
        said = {name: value for name, value in vars(was).items() if value is not None and was.symptom}
        fault = replace(self.fault, cause=self.fault.cause or seen.cause, measure=replace(seen.measure, **said))
        return replace(self, recheck=recheck, fault=fault)

    @property
    def outcome(self) -> str:
        return self.recheck.outcome if self.recheck else ""

    @property
    def stands(self) -> bool:
        """Whether it still speaks for other cases. Once its witness passes, a fault like it is another fault."""
        if self.outcome == "passed":
            return self.fault.has(Trait.ERRATIC)
        return bool(self.fault.measure.symptom)


def within(ranges: Ranges, versions: Mapping[str, str]) -> bool:
    by_name = {name.lower(): version for name, version in versions.items()}
    by_name[""] = next(iter(versions.values()), "")
    try:
        return all(
            SpecifierSet(allowed).contains(Version(by_name.get(name, "")), prereleases=True) for name, allowed in ranges
        )
    except InvalidVersion:
        return False


@functools.lru_cache(maxsize=1024)
def _ids(adapter: str, device: str, mode: str, api: str, op: str, dtype: str) -> dict[str, tuple[str, str, str]]:
    """An id is a hash, but a function has so few that each can be tried."""
    where = {"adapter": adapter, "device": device, "mode": mode, "api": api, "op": op, "dtype": dtype}
    return {
        finding_id(**where, stage=stage, kind=kind, severity=severity): (stage, kind, severity)
        for stage, kind, severity in itertools.product(get_args(Stage), KINDS, SEVERITIES)
    }
