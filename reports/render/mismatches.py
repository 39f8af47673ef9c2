"""The dtype, value, stability and errors tables in the terminal: a line for each target, or in full."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from layerdiff.reports.analysis import standing
from layerdiff.reports.analysis.fold import by_kind, dtypes_of, fold_causes, fold_dtypes, short
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import counted, one_line

from .console import MESSAGE_CHARACTERS, STYLES, blank_table, plain, print_line

_TITLES = {"dtype": "Dtype mismatches", "value": "Value mismatches", "stability": "Stability mismatches"}
_WIDE = 140  # with fewer columns than this, a major's op, stage and dtypes share a cell
_TARGETS = 4  # in a compact table


def print_compact(run: Run, console: Console, *, rows: bool) -> None:
    """The ops that are named are those of a target's worst findings."""
    name_width = min(max((len(one_line(f.target)) for f in run.findings), default=0), console.width // 4)
    for title, findings in _titled(run):
        _print_title(console, title, findings, run)
        by_target = defaultdict(list)
        for finding in findings if rows else ():
            by_target[finding.target].append(finding)
        for target, own in list(by_target.items())[:_TARGETS]:
            majors = [finding for finding in own if finding.severity == "major"]
            name = one_line(target, max(name_width, 4))
            head = f"  {name:<{name_width}}  {len(majors):>3,} major  {len(own) - len(majors):>3,} minor  "
            print_line(console, head + _places(majors or own, console.width - len(head)))
        if len(by_target) > _TARGETS:
            print_line(console, f"  and {counted(len(by_target) - _TARGETS, 'more target')}")
    console.print()


def print_whole(run: Run, console: Console) -> None:
    homes = standing.homes(standing.ranked(run))
    for title, findings in _titled(run):
        _print_title(console, title, findings, run)
        if majors := [finding for finding in findings if finding.severity == "major"]:
            console.print(_major_table(console, majors, homes))
        if minors := [finding for finding in findings if finding.severity == "minor"]:
            if majors:
                console.print()
            console.print(_minor_table(console, minors))
        console.print()


def _titled(run: Run) -> list[tuple[str, list[Finding]]]:
    return [(_TITLES.get(kind, "Errors"), own) for kind, own in by_kind(run.findings).items() if own or kind in _TITLES]


def _print_title(console: Console, title: str, findings: Sequence[Finding], run: Run) -> None:
    major = sum(finding.severity == "major" for finding in findings)
    none = "none" if run.cases else "none, but no case was judged"
    counts = f"{major:,} major, {counted(len(findings) - major, 'minor finding')}" if findings else none
    print_line(console, f"{title}: {counts}", "bold")


def _places(findings: Sequence[Finding], width: int) -> str:
    """Such as "gelu (f32 f16), tanh (f16) and 3 more ops", with as many as fit."""
    by_op = defaultdict(list)
    for finding in findings:
        by_op[finding.op].append(finding)
    names = [one_line(f"{op} ({short(*dtypes_of(own))})") for op, own in by_op.items()]
    for shown in range(len(names), 0, -1):
        more = f" and {counted(len(names) - shown, 'more op')}" if shown < len(names) else ""
        if len(text := ", ".join(names[:shown]) + more) <= width:
            break
    return text


def _major_table(console: Console, findings: Sequence[Finding], homes: Callable[[Finding], list[str]]) -> Table:
    wide = console.width >= _WIDE
    place = ("op", "stage", "dtype") if wide else ("op, stage, dtype",)
    table = _table(console, ("major on", *place, "defect"), "what happened", STYLES["major"])
    for row in fold_dtypes(findings):
        op, stage, dtypes = one_line(row.first.op), one_line(row.first.stage), one_line(short(*row.dtypes))
        where = [plain(console, cell) for cell in (op, stage, dtypes)]
        if not wide:
            where = [Text.assemble(where[0], "\n", plain(console, f"  {stage} {dtypes}", "dim"))]
        defects = "\n".join(dict.fromkeys(one_line(home) for finding in row.findings for home in homes(finding)))
        told = plain(console, defects), plain(console, one_line(row.message, MESSAGE_CHARACTERS))
        table.add_row(plain(console, one_line(row.first.target)), *where, *told)
    return table


def _minor_table(console: Console, findings: Sequence[Finding]) -> Table:
    table = _table(console, ("minor on", "cause", "dtype"), "ops", STYLES["minor"])
    for row in fold_causes(findings):
        cells = (row.target, row.cause, short(*row.dtypes), ", ".join(row.ops))
        table.add_row(*(plain(console, one_line(cell)) for cell in cells))
    return table


def _table(console: Console, labels: Sequence[str], prose: str, style: str) -> Table:
    """Short columns, then one of prose that takes the width left over. Cells fold; nothing is cut off."""
    table = blank_table(ruled=True, expand=True)
    for index, label in enumerate(labels):
        most = int(console.width * (0.4 if label.startswith("op") else 0.25))
        table.add_column(label, overflow="fold", max_width=most, header_style="" if index else style)
    table.add_column(prose, overflow="fold", ratio=1)
    return table
