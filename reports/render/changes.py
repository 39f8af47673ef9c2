"""What `layerdiff diff` shows of a run that is marked against its baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from rich.console import Console

from layerdiff.reports.analysis import standing
from layerdiff.reports.model import serialize
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.finding import REGRESSION, Finding
from layerdiff.reports.model.message import defect_heading
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line

from .console import print_line
from .terminal import print_standing

FORMAT = 1
_FOUND = ("new", "worse", "changed", "unchanged")
_ABSENT = {"fixed": "fixed", "not verified": "not_verified", "not run": "not_run"}
_LISTED = 30  # of those that call for no action


def as_data(run: Run) -> dict[str, Any]:
    targets = [one for one in run.compared if one.source == "baseline"]
    data = {"format": FORMAT, "targets": serialize.encode(targets)}
    data["defects"] = [{**one.as_data(), "change": _change(one)} for one in _changes(_by_baseline(run))]
    data |= {
        mark: serialize.encode([f for f in standing.pressing(run.findings) if f.change == mark]) for mark in _FOUND
    }
    return data | {key: serialize.encode(standing.absent(run, status, "baseline")) for status, key in _ABSENT.items()}


def _by_baseline(run: Run) -> Run:
    """The known file plays no part here, and whatever has changed is listed."""
    filed = {one.target for one in run.compared if one.source == "known"}

    def marked(finding: Finding) -> Finding:
        if finding.target in filed:  # then the witnesses' marks are the file's
            causes = (
                replace(w, status="", note="" if w.status == "known" else w.note, link="") for w in finding.causes
            )
            note = "" if finding.status == "known" else finding.note
            finding = replace(finding, causes=tuple(causes), note=note, link="")
        return replace(finding, status="known" if finding.change == "unchanged" else finding.change)

    return replace(
        run,
        findings=tuple(map(marked, run.findings)),
        absent=tuple(one for one in run.absent if one.source == "baseline"),
        compared=tuple(one for one in run.compared if one.source == "baseline"),
        fail_on=REGRESSION,  # which lists what is newly found apart
    )


def _changes(run: Run) -> list[Defect]:
    return [defect for own in standing.grouped(run, run.fail_on).values() for defect in own]


def _change(defect: Defect) -> str:
    return "unchanged" if defect.status == "known" else defect.status


def print_diff(run: Run, console: Console) -> None:
    run = _by_baseline(run)
    found = _changes(run)
    counts = {mark: sum(_change(defect) == mark for defect in found) for mark in _FOUND}
    gone = {status.replace("not run", "no longer run"): len(standing.absent(run, status)) for status in _ABSENT}
    told = {
        name: ", ".join(f"{n:,} {word}" for word, n in own.items() if n)
        for name, own in (("Defects", counts), ("Old witnesses", gone))
    }
    headline = " ".join(f"{name}: {words}." for name, words in told.items() if words)
    print_line(console, f"{headline or 'No findings in either run'}\n", "bold")
    print_standing(run, console)
    same = [f"{one.id} {defect_heading(replace(one, status=''))}" for one in found if one.status == "known"]
    skipped = [standing.absence_line(one) for one in standing.absent(run, "not run")]
    for title, lines in (("No longer run", skipped), ("Unchanged", same)):
        if lines:
            print_line(console, f"{title}: {len(lines):,}", "bold")
            for line in lines[:_LISTED] + (
                [f"and {len(lines) - _LISTED:,} more, which --json lists"] if len(lines) > _LISTED else []
            ):
                print_line(console, f"  {one_line(line)}")
            console.print()
