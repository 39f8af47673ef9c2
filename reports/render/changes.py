"""What `layerdiff diff` shows of a run that is marked against its baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from rich.console import Console

from layerdiff.reports.analysis import standing
from layerdiff.reports.analysis.fold import ordered
from layerdiff.reports.model import serialize
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line

from .terminal import print_line, print_standing

FORMAT = 1
_FOUND = ("new", "worse", "changed", "unchanged")
_ABSENT = {"fixed": "fixed", "not verified": "not_verified", "not run": "not_run"}
_LISTED = 30  # of those that call for no action


def as_data(run: Run) -> dict[str, Any]:
    targets = [one for one in run.compared if one.source == "baseline"]
    data = {"format": FORMAT, "targets": serialize.encode(targets)}
    data |= {
        mark: serialize.encode([f for f in standing.pressing(run.findings) if f.change == mark]) for mark in _FOUND
    }
    return data | {key: serialize.encode(standing.absent(run, status, "baseline")) for status, key in _ABSENT.items()}


def print_diff(run: Run, console: Console) -> None:
    """The known file plays no part here."""
    marks = {"unchanged": "known"}
    run = replace(
        run,
        findings=tuple(
            replace(f, status=marks.get(f.change, f.change), note=("" if f.status == "known" else f.note))
            for f in run.findings
        ),
        absent=tuple(one for one in run.absent if one.source == "baseline"),
        compared=tuple(one for one in run.compared if one.source == "baseline"),
    )
    counts = {mark: sum(finding.change == mark for finding in run.findings) for mark in _FOUND}
    counts |= {status.replace("not run", "no longer run"): len(standing.absent(run, status)) for status in _ABSENT}
    print_line(
        console, ", ".join(f"{n:,} {name}" for name, n in counts.items() if n) or "No findings in either run", "bold"
    )
    console.print()
    print_standing(run, console, most=None)
    same = [f"{f.id} {f.target} {f.op} {f.dtype} {f.stage}" for f in ordered(run.findings) if f.change == "unchanged"]
    skipped = [standing.absence_line(one) for one in standing.absent(run, "not run")]
    for title, lines in (("No longer run", skipped), ("Unchanged", same)):
        if lines:
            print_line(console, f"{title}: {len(lines):,}", "bold")
            for line in lines[:_LISTED] + (
                [f"and {len(lines) - _LISTED:,} more, which --json lists"] if len(lines) > _LISTED else []
            ):
                print_line(console, f"  {one_line(line)}")
            console.print()
