"""A run in the terminal: the mismatch tables, one finding in full, and the totals."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from layerdiff.reports.analysis import coverage, standing
from layerdiff.reports.analysis.fold import by_kind, fold_causes, fold_dtypes, ordered, short
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.message import describe
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line, printable

_TITLES = {"dtype": "Dtype mismatches", "value": "Value mismatches", "stability": "Stability mismatches"}
_STYLES = {"major": "bold red", "minor": "bold yellow", "agrees": "bold green"}
_WIDE = 110  # with fewer columns than this, a major's op, stage and dtypes share a cell
_MESSAGE_CHARACTERS = 400  # an exception can run to pages


def print_run(run: Run, console: Console, report: Path | None = None) -> None:
    if run.compared:  # the known are many, and would bury the rest
        print_standing(run, console)
    for kind, findings in by_kind(run.findings).items() if not run.compared else ():
        if findings or kind in _TITLES:
            _print_kind(console, _TITLES.get(kind, "Errors"), findings, judged=run.cases > 0)
    if run.findings and not run.compared:
        print_line(console, "One finding in full", "bold")
        print_line(console, describe(_example(run.findings)))
        console.print()
    _print_totals(console, coverage.grid(run))
    for note in run.notes:
        print_line(console, note)
    for problem in coverage.problems(run):
        print_line(console, f"Problem: {problem}", "red")
    if run.interrupted:
        print_line(console, coverage.INTERRUPTED, "yellow")
    alarms = standing.alarms(run)
    state = "agrees" if run.findings and not alarms else coverage.RunPart(run.tallies, tuple(alarms)).state
    unfinished = state == "agrees" and (run.interrupted or coverage.problems(run))
    style = "bold" if unfinished else _STYLES.get(state, "bold")
    print_line(console, f"{coverage.verdict(run)}. Seed {run.seed}, {run.seconds:,.0f} s.", style)
    if report is not None:
        print_line(console, f"Report: {report}")


def print_standing(run: Run, console: Console, most: int | None = 12) -> None:
    """What is not known, the `most` pressing of it in full; then what is fixed; then what it was held against."""
    alarms = standing.alarms(run)
    for finding in alarms[:most]:
        head, _, rest = describe(finding).partition("\n")
        print_line(console, head, _STYLES[finding.severity])
        print_line(console, f"{rest}\n")
    if most is not None:
        for kind, findings in by_kind(alarms[most:]).items():
            if findings:
                _print_kind(console, f"Also not known, of kind {kind}", findings, judged=True)
    for status, style in (("fixed", _STYLES["agrees"]), ("not verified", "bold")):
        if absent := standing.absent(run, status):
            print_line(console, f"{status.capitalize()}: {len(absent):,}", style)
            print_line(console, "".join(f"  {standing.absence_line(one)}\n" for one in absent))
    print_line(console, "".join(f"{one_line(line)}\n" for line in standing.context(run)))


def _print_kind(console: Console, title: str, findings: Sequence[Finding], *, judged: bool) -> None:
    majors = [finding for finding in findings if finding.severity == "major"]
    minors = [finding for finding in findings if finding.severity == "minor"]
    none = "none" if judged else "none, but no case was judged"
    print_line(console, f"{title}: {f'{len(majors):,} major, {len(minors):,} minor' if findings else none}", "bold")
    if majors:
        console.print(_major_table(console, majors))
    if minors:
        if majors:
            console.print()
        console.print(_minor_table(console, minors))
    console.print()


def _major_table(console: Console, findings: Sequence[Finding]) -> Table:
    wide = console.width >= _WIDE
    place = ("op", "stage", "dtype") if wide else ("op, stage, dtype",)
    table = _table(console, ("major on", *place), "what happened", _STYLES["major"])
    for row in fold_dtypes(findings):
        op, stage, dtypes = one_line(row.first.op), one_line(row.first.stage), one_line(short(*row.dtypes))
        where = [_text(console, cell) for cell in (op, stage, dtypes)]
        if not wide:
            where = [Text.assemble(where[0], "\n", _text(console, f"  {stage} {dtypes}", "dim"))]
        message = one_line(row.message, _MESSAGE_CHARACTERS)
        table.add_row(_text(console, one_line(row.first.target)), *where, _text(console, message))
    return table


def _minor_table(console: Console, findings: Sequence[Finding]) -> Table:
    table = _table(console, ("minor on", "cause", "dtype"), "ops", _STYLES["minor"])
    for row in fold_causes(findings):
        cells = (row.target, row.cause, short(*row.dtypes), ", ".join(row.ops))
        table.add_row(*(_text(console, one_line(cell)) for cell in cells))
    return table


def _print_totals(console: Console, grid: coverage.Grid) -> None:
    print_line(console, "Totals: cases, then findings", "bold")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("target", overflow="fold")
    for name in ("agreed", "failed", "inconclusive", "unsupported", "major", "minor"):
        table.add_column(name, justify="right", no_wrap=True)
    for target, total in coverage.totals(grid).items():
        counts = (*total.counts.values(), total.major, total.minor)
        table.add_row(_text(console, one_line(target)), *(f"{count:,}" for count in counts))
    console.print(table)
    if gaps := coverage.gaps(grid):
        console.print()
        print_line(console, "Neither passed nor failed", "bold")
        for gap in gaps:
            print_line(console, f"  {one_line(gap.in_words, _MESSAGE_CHARACTERS)}")
    console.print()


def _example(findings: Sequence[Finding]) -> Finding:
    """A major if there is one; and a mismatch with one cause, because it is the quickest to read."""
    return min(ordered(findings), key=lambda f: (f.severity != "major", f.kind == "error", len(f.causes)))


def _table(console: Console, labels: Sequence[str], prose: str, style: str) -> Table:
    """Short columns, then one of prose that takes the width left over. Cells fold; nothing is cut off."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, expand=True)
    for index, label in enumerate(labels):
        most = int(console.width * (0.4 if label.startswith("op") else 0.25))
        table.add_column(label, overflow="fold", max_width=most, header_style="" if index else style)
    table.add_column(prose, overflow="fold", ratio=1)
    return table


def print_line(console: Console, text: str, style: str = "") -> None:
    """Left for the terminal to wrap, so that a command or a path can be copied whole."""
    console.print(_text(console, text, style), soft_wrap=True)


def _text(console: Console, text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text. A pipe may not take Unicode, and that must not lose the tables."""
    return Text(printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding), style)
