"""What a check found, and what it tried."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from layerdiff.adapters.call import Stage
from layerdiff.cases.model.dtypes import BFLOAT, DOUBLE, FLOAT8, HALF, INTEGER, SINGLE
from layerdiff.errors import NothingChecked
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.message import describe
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.text import counted, printable
from layerdiff.search.record import JobResult
from layerdiff.search.tried import tried_text

from . import known
from .setup import CheckSetup

SHOWN = 4  # findings in full
BY_USE = (SINGLE.name, BFLOAT.name, HALF.name, DOUBLE.name, INTEGER)  # in training


@dataclass(frozen=True, repr=False)
class CheckResult:
    """True unless a finding is major, and not known. Print it to read the findings."""

    op: str
    seed: int
    findings: list[Finding]  # the major ones first
    agreed: int
    failed: int
    inconclusive: int
    unsupported: int
    dtypes: tuple[str, ...]
    drawn: tuple[str, ...]  # the optional tensors and options that were drawn
    pinned: Mapping[str, Any]  # options that the caller fixed
    defaults: Mapping[str, Any]  # optional tensors and options that were left at their defaults
    notes: tuple[str, ...]  # what else may not be as the caller meant
    _replay: str = field(default="", compare=False)  # the call that replays a case, up to its `case=`
    axes: tuple[str, ...] = ()  # of "inference", "jvp", "second_order" and "autocast", those that could be checked
    tried: Mapping[str, list[str]] = field(default_factory=dict)  # sizes, calls and memory, and what was not tried
    _target: TargetRecord | None = field(default=None, compare=False)

    @property
    def cases(self) -> int:
        """How many were judged."""
        return self.agreed + self.failed + self.inconclusive

    def __bool__(self) -> bool:
        return not any(map(known.is_failure, self.findings))

    def accept(self, path: str | PathLike[str], reason: str | None = None) -> int:
        """Add the findings to a known-findings file, for `known=`. Returns the number of new entries."""
        assert self._target is not None
        return known.accept(self.findings, self._target, Path(path), reason)

    def __repr__(self) -> str:
        return f"<CheckResult {self._headline()}>"

    def __str__(self) -> str:
        def replay(witness: Witness) -> str:
            return f'{self._replay}case="{witness.case}")'

        # One cause in four dtypes should not crowd out a second cause.
        distinct = list({(f.severity, f.stage, f.cause): f for f in reversed(self.findings)}.values())
        shown = [f for f in self.findings if f in distinct and (self or known.is_failure(f))][:SHOWN]
        others = [f"  {f.kind}  {f.severity}  {f.dtype}  {f.stage}: {f.cause}" for f in self.findings if f not in shown]
        blocks = [self._headline(), *(describe(finding, replay=replay) for finding in shown)]
        if others:
            blocks += ["\n".join(["Also:", *others])]
        return printable("\n\n".join([*blocks, "\n".join(self._scope())]))

    def _headline(self) -> str:
        major = sum(finding.severity == "major" for finding in self.findings)
        found = f"{major} major and {len(self.findings) - major} minor findings" if self.findings else "no findings"
        if accepted := major - sum(map(known.is_failure, self.findings)):
            found += f" ({accepted} of the major ones known)"
        return f"{self.op}: {found} in {counted(self.cases, 'case')} (seed {self.seed})"

    def _scope(self) -> list[str]:
        counts = ("agreed", "failed", "inconclusive", "unsupported")
        parts = {
            "Cases": [f"{getattr(self, name):,} {name}" for name in counts],
            "Dtypes": list(self.dtypes),
            "Also tried": list(self.axes),
            **self.tried,
            "Drawn": list(self.drawn),
            "Pinned": [f"{name}={value!r}" for name, value in self.pinned.items()],
            "Left at the default": [f"{name}={value!r}" for name, value in self.defaults.items()],
        }
        lines = [f"{title}: {', '.join(items)}" for title, items in parts.items() if items]
        return lines + [f"Note: {note}" for note in self.notes]


def summary(
    setup: CheckSetup,
    target: TargetRecord,
    seed: int,
    results: Sequence[JobResult],
    found: Sequence[Finding],
    axes: tuple[str, ...],
    notes: list[str],
    replay: str,
) -> CheckResult:
    """Raises NothingChecked if no case came to anything."""
    tallies = [tally for result in results for tally in result.tallies]
    op, narrowing, variation = setup.op, setup.narrowing, setup.variation
    dtypes = (*([variation.dtype] if variation else []), *BY_USE, *FLOAT8)
    findings = sorted(found, key=lambda f: _urgency(f, dtypes))
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts.update({name: getattr(tally, name) for name in ("agreed", "failed", "inconclusive", "unsupported")})
        if not tally.judged:
            notes.append(f"no {tally.dtype} case could run: {'; '.join(tally.reasons)}")
    if not counts["agreed"] and not any(f.severity == "major" or f.kind != "error" for f in findings):
        reasons = [f.message for f in findings] + notes + [result.discarded for result in results]
        if counts["inconclusive"]:
            reasons += ["rounding could explain any result of them"]
        raise NothingChecked(f"no case of {op.name} could be checked: {next(filter(None, reasons), 'none was made')}")
    if not findings:  # what failed was something that the function never promised
        counts["unsupported"] += counts["failed"]
        counts["failed"] = 0
    pinned = narrowing.pinned
    optional = {name: None for name, needed in op.definition.tensors.items() if not needed} | op.definition.options
    optional = {name: default for name, default in optional.items() if name not in pinned and not name.startswith("_")}
    seen = {name for result in results for name in result.varied}
    return CheckResult(
        op.name,
        seed,
        findings,
        **counts,
        dtypes=tuple(dict.fromkeys(tally.dtype for tally in tallies if tally.judged)),
        drawn=tuple(name for name in optional if name in seen),
        pinned=pinned,
        defaults={name: default for name, default in optional.items() if name not in seen},
        notes=tuple(notes),
        axes=axes,
        tried=tried_text(seen, [op]) | (variation.tried(narrowing.gradients or ()) if variation else {}),
        _target=target,
        _replay=replay,
    )


def _urgency(finding: Finding, dtypes: Sequence[str]) -> tuple[Any, ...]:
    """In the dtype that people train in, a wrong output comes first, and then what is furthest off."""
    size = max(1.0 if witness.measure.worst is None else witness.measure.worst for witness in finding.causes)
    stage = get_args(Stage).index(finding.stage), -size
    return not known.is_failure(finding), finding.severity, dtypes.index(finding.dtype), *stage
