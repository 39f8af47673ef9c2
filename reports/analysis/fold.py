"""Findings in reading order, and folded into fewer rows for the places where space is short."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from layerdiff.reports.model.finding import KINDS, SEVERITIES, Finding

_SHORT = {"float64": "f64", "float32": "f32", "bfloat16": "bf16", "float16": "f16"}
_SHORT |= {"float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_DTYPE_RANK = {dtype: rank for rank, dtype in enumerate(_SHORT)}


@dataclass(frozen=True)
class Row:
    """Findings that differ only in dtype, and those that follow from them. `first` speaks for them."""

    first: Finding
    dtypes: tuple[str, ...]
    other_causes: tuple[str, ...]
    findings: tuple[Finding, ...]

    @property
    def message(self) -> str:
        """The numbers in a message belong to one dtype, so a row of several says which."""
        prefix = f"in {short(self.first.dtype)}, " if len(self.dtypes) > 1 else ""
        suffix = f" (also: {', '.join(self.other_causes)})" if self.other_causes else ""
        return prefix + self.first.message + suffix


@dataclass(frozen=True)
class CauseRow:
    """Everything that one cause touches on one target."""

    target: str
    cause: str
    dtypes: tuple[str, ...]
    ops: tuple[str, ...]


def short(*dtypes: str) -> str:
    return " ".join(_SHORT.get(dtype, dtype) for dtype in dtypes)


def ordered(findings: Iterable[Finding]) -> list[Finding]:
    """Majors first. The order does not depend on that in which they were found."""
    return sorted(
        findings,
        key=lambda f: (SEVERITIES.index(f.severity), f.target, f.op, f.api, f.stage, _dtype_key(f.dtype), f.kind),
    )


def by_kind(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """Every kind is there, even with no findings."""
    tables: dict[str, list[Finding]] = {kind: [] for kind in KINDS}
    for finding in ordered(findings):
        tables[finding.kind].append(finding)
    return tables


def fold_dtypes(findings: Iterable[Finding]) -> list[Row]:
    groups, outputs = defaultdict(list), dict[tuple[str, ...], Finding]()
    for finding in ordered(findings):
        f, where = finding, (finding.severity, finding.target, finding.op, finding.api, finding.dtype, finding.status)
        if all(witness.follows for witness in finding.causes):
            f = outputs.get(where, finding)
        elif finding.stage == "forward" and finding.kind != "error":
            outputs[where] = finding
        groups[f.severity, f.target, f.op, f.api, f.stage, f.kind, f.cause].append(finding)
    return [Row(group[0], dtypes_of(group), _others(group), tuple(group)) for group in groups.values()]


def _others(group: list[Finding]) -> tuple[str, ...]:
    first = group[0]
    causes = {witness.cause for f in group if f.stage == first.stage for witness in f.causes} - {first.cause}
    return *sorted(causes), *sorted({f"in the {f.stage}" for f in group if f.stage != first.stage})


def fold_causes(findings: Iterable[Finding]) -> list[CauseRow]:
    groups = defaultdict(list)
    for finding in findings:
        for witness in finding.causes:
            groups[finding.target, witness.cause].append(finding)
    return [
        CauseRow(target, cause, dtypes_of(groups[target, cause]), tuple(sorted({f.op for f in groups[target, cause]})))
        for target, cause in sorted(groups)
    ]


def dtypes_of(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({finding.dtype for finding in findings}, key=_dtype_key))


def _dtype_key(dtype: str) -> tuple[int, str]:
    return _DTYPE_RANK.get(dtype, len(_DTYPE_RANK)), dtype
