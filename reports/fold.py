"""Findings in reading order, and folded into fewer rows for the places where space is short."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .finding import KINDS, SEVERITIES, Finding
from .message import witnesses

_SHORT = {"float64": "f64", "float32": "f32", "bfloat16": "bf16", "float16": "f16"}
_DTYPE_RANK = {dtype: rank for rank, dtype in enumerate(_SHORT)}


@dataclass(frozen=True)
class Row:
    """Findings that differ only in dtype. `first` speaks for them."""

    first: Finding
    dtypes: tuple[str, ...]
    other_causes: tuple[str, ...]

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
    groups = defaultdict(list)
    for f in ordered(findings):
        groups[f.severity, f.target, f.op, f.api, f.stage, f.kind, f.cause].append(f)
    return [
        Row(
            group[0],
            _dtypes(group),
            tuple(sorted({witness.cause for f in group for witness in f.causes} - {group[0].cause})),
        )
        for group in groups.values()
    ]


def fold_causes(findings: Iterable[Finding]) -> list[CauseRow]:
    groups = defaultdict(list)
    for finding in findings:
        for witness in witnesses(finding):
            groups[finding.target, witness.cause].append(finding)
    return [
        CauseRow(target, cause, _dtypes(groups[target, cause]), tuple(sorted({f.op for f in groups[target, cause]})))
        for target, cause in sorted(groups)
    ]


def _dtypes(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({finding.dtype for finding in findings}, key=_dtype_key))


def _dtype_key(dtype: str) -> tuple[int, str]:
    return _DTYPE_RANK.get(dtype, len(_DTYPE_RANK)), dtype
