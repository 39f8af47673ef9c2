"""What a check found, and what it tried."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .reports.finding import Finding, Witness
from .reports.message import describe
from .reports.text import counted, printable

SHOWN = 4  # findings in full


@dataclass(frozen=True, repr=False)
class CheckResult:
    """True unless a finding is major. Print it to read the findings."""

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

    @property
    def cases(self) -> int:
        """How many were judged."""
        return self.agreed + self.failed + self.inconclusive

    def __bool__(self) -> bool:
        return not any(finding.severity == "major" for finding in self.findings)

    def __repr__(self) -> str:
        return f"<CheckResult {self._headline()}>"

    def __str__(self) -> str:
        def replay(witness: Witness) -> str:
            return f'{self._replay}case="{witness.case}")'

        # One cause in four dtypes should not crowd out a second cause.
        distinct = list({(f.severity, f.stage, f.cause): f for f in reversed(self.findings)}.values())
        shown = [f for f in self.findings if f in distinct and (self or f.severity == "major")][:SHOWN]
        others = [f"  {f.kind}  {f.severity}  {f.dtype}  {f.stage}: {f.cause}" for f in self.findings if f not in shown]
        blocks = [self._headline(), *(describe(finding, replay=replay) for finding in shown)]
        blocks += ["\n".join(["Also:", *others])] * bool(others)
        return printable("\n\n".join([*blocks, "\n".join(self._scope())]))

    def _headline(self) -> str:
        major = sum(finding.severity == "major" for finding in self.findings)
        found = f"{major} major and {len(self.findings) - major} minor findings" if self.findings else "no findings"
        return f"{self.op}: {found} in {counted(self.cases, 'case')} (seed {self.seed})"

    def _scope(self) -> list[str]:
        counts = ("agreed", "failed", "inconclusive", "unsupported")
        parts = {
            "Cases": [f"{getattr(self, name):,} {name}" for name in counts],
            "Dtypes": list(self.dtypes),
            "Drawn": list(self.drawn),
            "Pinned": [f"{name}={value!r}" for name, value in self.pinned.items()],
            "Left at the default": [f"{name}={value!r}" for name, value in self.defaults.items()],
        }
        lines = [f"{title}: {', '.join(items)}" for title, items in parts.items() if items]
        return lines + [f"Note: {note}" for note in self.notes]
