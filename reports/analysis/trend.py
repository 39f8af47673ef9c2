"""Several runs in a row: what each target had on each night, and on which nights a finding showed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Run

from .coverage import by_severity
from .standing import ranked


@dataclass(frozen=True)
class Point:
    """One target in one run, with its numbers of defects."""

    night: int
    target: str
    major: int
    minor: int
    cases: int
    changes: tuple[str, ...]  # of versions, since the last run that had the target


def points(runs: Sequence[Run]) -> list[Point]:
    """A target that judged nothing has no point, since none found is not the same as none there."""
    found, before = [], dict[str, dict[str, str]]()
    for night, run in enumerate(runs):
        defects = ranked(run)
        for target in run.targets:
            if cases := sum(tally.judged for tally in run.tallies if tally.target == target.name):
                was, before[target.name] = before.get(target.name, {}), dict(target.versions)
                changes = [f"{name} {was[name]} → {v}" for name, v in target.versions.items() if was.get(name, v) != v]
                found.append(Point(night, target.name, *by_severity(defects, target.name), cases, tuple(changes)))
    return found


class History:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._nights = [
            ({(f.target, f.id) for f in run.findings}, {(t.target, t.op, t.dtype) for t in run.tallies if t.judged})
            for run in runs
        ]

    def of(self, finding: Finding) -> list[str]:
        """For each run: seen, not seen or not run."""
        key, place = (finding.target, finding.id), (finding.target, finding.op, finding.dtype)
        return ["seen" if key in seen else "not seen" if place in ran else "not run" for seen, ran in self._nights]
