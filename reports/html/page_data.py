"""What the page's script needs at once: the defects, the grid's cells, the findings, the conventions and the trend."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from layerdiff.reports.analysis import trend
from layerdiff.reports.analysis.coverage import Grid, RunPart
from layerdiff.reports.analysis.fold import short
from layerdiff.reports.analysis.standing import member_position, pressing
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.defect import Defect, Impact
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.message import defect_mark, mark, repro_command
from layerdiff.reports.model.run import ApiConvention, Run
from layerdiff.reports.model.text import printable

# Each state has a mark of its own, so that the grid reads without colour. The most pressing comes first.
STATES = {
    "major": ("✕", "wrong on ordinary input"),
    "minor": ("▲", "real, but small or on extreme input"),
    "failed": ("!", "with no finding recorded"),
    "known": ("◆", "every finding is a known one"),
    "agrees": ("✓", "no finding"),
    "inconclusive": ("?", "the bounds were too wide to tell"),
    "unsupported": ("∅", "the target cannot express the cases"),
    "not run": ("○", "no case was tried"),
    "not offered": ("\N{EN DASH}", "the target does not have the op"),
    "filtered out": ("·", "it has findings, but none that match the filters"),
}


def overview(
    run: Run, grid: Grid, found: Sequence[Defect], groups: Mapping[str, Sequence[Defect]], earlier: Sequence[Run]
) -> dict[str, Any]:
    """`groups` have the defects in the order of the page, each with the witnesses that put it there."""
    whole = {defect.id: defect for defect in found}
    # These have their witnesses' marks spelt out.
    findings = {(f.target, f.id): f for defect in found for f, _ in defect.members}
    runs = [*earlier, run] if earlier else []
    history = trend.History(runs)
    return {
        "judged": bool(run.cases),
        "states": {name: {"mark": sign, "meaning": meaning} for name, (sign, meaning) in STATES.items()},
        "causes": {cause.value: cause.sentence for cause in Cause},
        "dtypes": grid.dtypes,
        "short": [(dtype, short_dtype(dtype)) for dtype in grid.dtypes],
        "targets": [{"name": name, "word": shlex.quote(printable(name))} for name in grid.targets],
        "ops": [
            {
                "name": op,
                "family": run.families.get(op, "other"),
                "cells": [[_cell(grid.cells[target, op, dtype]) for dtype in grid.dtypes] for target in grid.targets],
            }
            for op in grid.ops
        ],
        "impacts": {impact.value: impact.sentence for impact in Impact},
        "defects": [_defect(part, whole[part.id]) for own in groups.values() for part in own],
        "findings": [_finding(findings[f.target, f.id], history) for f in pressing(run.findings)],
        "conventions": _conventions(run),
        "nights": [{"started": one.started, "partial": one.interrupted or bool(one.problems)} for one in runs],
        "trend": [vars(point) for point in trend.points(runs)],
    }


def witness_key(finding: Finding, position: int = 0) -> str:
    """For a link. A finding's id is the same on two releases of a framework, so the target is part of it."""
    return printable(f"{finding.id}.{position}.{finding.target}")


def short_dtype(dtype: str) -> str:
    return "i32" if dtype == "int32" else short(dtype)


def _state_of(outcome: RunPart) -> str:
    """A known major must not hide a new minor."""
    fresh = tuple(finding for finding in outcome.findings if finding.status != "known")
    return "known" if outcome.findings and not fresh else replace(outcome, findings=fresh).state


def _cell(cell: RunPart) -> tuple[str, int, int]:
    """Its state, the cases behind that, and how many of those failed."""
    counts = cell.counts
    return _state_of(cell), sum(tally.judged for tally in cell.tallies) or counts["unsupported"], counts["failed"]


def _defect(part: Defect, whole: Defect) -> dict[str, Any]:
    """`part` speaks for it, which is what is new in it if anything is."""
    names = ("id", "title", "impact", "severity", "note")
    leading, everyone = ([witness_key(m.finding, member_position(m)) for m in one.members] for one in (part, whole))
    return {
        **{name: getattr(part, name) for name in names},
        "link": whole.link,
        "trigger": part.trigger.words,
        "standing": defect_mark(part) if part.status else "",
        "fresh": _is_fresh(part.status),
        "witnesses": list(dict.fromkeys([*leading, *everyone])),
        "leading": len(leading),
    }


def _is_fresh(status: str) -> bool:
    """New, worse or changed. As for the exit status, the known file has the last word."""
    return status not in ("", "known")


def _finding(finding: Finding, history: trend.History) -> dict[str, Any]:
    names = ("id", "target", "api", "op", "dtype", "stage", "kind", "severity", "count")
    shown = [
        {
            "key": witness_key(finding, position),
            "cause": witness.cause,
            "raises": witness.measure.symptom if finding.kind == "error" else "",  # two exceptions are two causes
            "message": witness.message,
            "inputs": witness.inputs,
            "got": str(witness.got),
            "want": str(witness.want),
            "command": repro_command(witness.case, finding.target),
            "count": witness.count or (finding.count if len(finding.causes) == 1 else 0),  # 0 if it was not recorded
            "note": witness.note,
            "link": witness.link,
            # Of a new finding's witnesses, some may be old.
            "standing": (
                "known"
                if witness.status == "known" != finding.status
                else mark(replace(finding, status=witness.status, origin=witness.origin))
            ),
            "fresh": _is_fresh(witness.status),
        }
        for position, witness in enumerate(finding.causes)
    ]
    return {**{name: getattr(finding, name) for name in names}, "history": history.of(finding), "witnesses": shown}


def _conventions(run: Run) -> list[dict[str, Any]]:
    """One row for an api that several adapters share. Those that only lack something come last."""
    targets: defaultdict[ApiConvention, list[str]] = defaultdict(list)
    for one in sorted(run.conventions, key=lambda one: not (one.defaults or one.note)):
        targets[replace(one, adapter="")] += [target.name for target in run.targets if target.adapter == one.adapter]
    return [{**vars(one), "targets": names} for one, names in targets.items()]
