"""A run in the terminal: the verdict, the worst defects, the mismatch tables and the totals, on one screen."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path

from rich.console import Console

from layerdiff.reports.analysis import coverage, layers, standing
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.message import defect_heading, describe_defect, repro_command
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line

from . import mismatches
from .console import MESSAGE_CHARACTERS, STYLES, blank_table, plain, print_line
from .model_words import describe_model_defect

SCREEN = 50  # lines
_LEAST, _LEAST_RED = 3, 5  # defects that are shown even if the screen is full
_LISTED = 3  # on one screen, of a list that calls for no action


def print_run(run: Run, console: Console, report: Path | None = None, *, show_all: bool = False) -> None:
    if run.model:
        _print_model(run, console, show_all=show_all)
    else:
        _print_ops(run, console, show_all=show_all)
    if report is not None:
        print_line(console, f"Report: {report}")


def _print_model(run: Run, console: Console, *, show_all: bool) -> None:
    record = layers.record_of(run)
    print_line(console, f"{record.verdict}\n", STYLES.get(layers.model_tone(run), "bold"))
    for text in (*record.summary, *map(describe_model_defect, layers.model_defects(run) if show_all else ())):
        print_line(console, f"{text}\n")
    for problem in layers.shortfalls(run):
        print_line(console, f"Problem: {problem}", "red")


def _print_ops(run: Run, console: Console, *, show_all: bool) -> None:
    _print_verdict(run, console)
    console.print()
    found, grid = standing.ranked(run), coverage.grid(run)
    if show_all:
        if run.compared:
            print_standing(run, console)
            _print_in_full(console, standing.KNOWN, standing.grouped(run, run.fail_on)[standing.KNOWN])
        else:
            _print_in_full(console, "Defects", found)
        mismatches.print_whole(run, console)
        _print_ending(run, console, grid, found)
        _print_verdict(run, console)  # the first has scrolled away
    else:
        _print_screen(run, console, grid, found)


def print_standing(run: Run, console: Console) -> None:
    """All that is not known; then what is fixed; then what the run was held against."""
    for title, own in standing.grouped(run, run.fail_on).items():
        if title != standing.KNOWN:
            _print_in_full(console, title, own)
    _print_context(run, console, None)


def _print_screen(run: Run, console: Console, grid: coverage.Grid, found: Sequence[Defect]) -> None:
    """The defects get the lines that the rest leaves. To those that are red, the tables give up their rows too."""
    groups = standing.grouped(run, run.fail_on) if run.compared else {}
    lists = (
        {title: groups[title] for title in (standing.REGRESSIONS, standing.RED)} if groups else {"Defects": [*found]}
    )
    lists = {title: own for title, own in lists.items() if own}

    def print_rest(console: Console, rows: bool) -> None:
        for title in (standing.FOUND, standing.OTHER) if groups else ():
            lines = [one_line(defect_heading(defect), console.width - 2) for defect in groups[title]]
            _print_list(console, title, lines, _LISTED)
        if groups:
            _print_context(run, console, _LISTED)
        mismatches.print_compact(run, console, rows=rows)
        _print_ending(run, console, grid, found)

    def fitting(rows: bool) -> int:
        # The verdict, its blank line and the report's path; and for each list a title, a last line and a blank one.
        room = SCREEN - _height(console, partial(print_rest, rows=rows)) - 3 - 3 * len(lists)
        first = islice(chain(*lists.values()), SCREEN)
        heights = (_rows("\n".join(_in_brief(defect, console.width)), console.width) for defect in first)
        return sum(total <= room for total in accumulate(heights))

    shown = fitting(rows=True)
    if not (rows := not groups or shown == sum(map(len, lists.values()))):
        shown = fitting(rows=False)
    shown = max(shown, _LEAST_RED if groups else _LEAST)
    for title, own in lists.items():
        _print_worst(console, title, own, max(shown, 1))
        shown -= len(own)
    print_rest(console, rows)


def _print_worst(console: Console, title: str, found: Sequence[Defect], most: int) -> None:
    print_line(console, f"{title}: {len(found):,}" + (", the worst first" if found[1:] else ""), "bold")
    for defect in found[:most]:
        head, *rest = _in_brief(defect, console.width)
        print_line(console, head, STYLES[defect.severity])
        print_line(console, "\n".join(rest))
    if len(found) > most:
        print_line(console, f"and {len(found) - most:,} more, which --all and the report show")
    console.print()


def _in_brief(defect: Defect, width: int) -> list[str]:
    return [
        one_line(defect_heading(defect), 2 * width),
        f"  when: {one_line(defect.trigger.words, 2 * width - 8)}",
        *([f"  {one_line(defect.note, 2 * width - 2)}"] if defect.note else []),
        f"  {repro_command(defect.case, defect.target)}",
    ]


def _height(console: Console, printing: Callable[[Console], None]) -> int:
    printing(Console(file=(stream := io.StringIO()), width=console.width, color_system=None))
    return _rows(stream.getvalue(), console.width)


def _rows(text: str, width: int) -> int:
    """Once the terminal has wrapped it."""
    return sum(max(-(-len(line) // width), 1) for line in text.splitlines())


def _print_in_full(console: Console, title: str, found: Sequence[Defect]) -> None:
    if found:
        print_line(console, f"{title}: {len(found):,}", "bold")
    for defect in found:
        head, _, rest = describe_defect(defect).partition("\n")
        print_line(console, head, "bold" if defect.status == "known" else STYLES[defect.severity])
        print_line(console, f"{rest}\n")


def _print_list(console: Console, title: str, lines: Sequence[str], most: int | None, style: str = "bold") -> None:
    if lines:
        cut = most is not None and len(lines) > most
        print_line(console, f"{title}: {len(lines):,}" + (", which --all lists in full" if cut else ""), style)
        print_line(console, "".join(f"  {line}\n" for line in lines[:most]))


def _print_context(run: Run, console: Console, most: int | None) -> None:
    for status, style in (("fixed", STYLES["agrees"]), ("not verified", "bold")):
        lines = map(standing.absence_line, standing.absent(run, status))
        _print_list(console, status.capitalize(), [one_line(x, most and console.width - 2) for x in lines], most, style)
    print_line(console, "".join(f"{one_line(line)}\n" for line in standing.context(run, most)))


def _print_ending(run: Run, console: Console, grid: coverage.Grid, found: Sequence[Defect]) -> None:
    table = blank_table(ruled=False)
    table.add_column("Totals", overflow="fold")
    for name in ("major defects", "minor", "agreed", "failed", "inconclusive", "unsupported"):
        table.add_column(name, justify="right", overflow="fold")
    for target, total in coverage.totals(grid).items():
        counts = (*coverage.by_severity(found, target), *total.counts.values())
        table.add_row(plain(console, f"  {one_line(target)}"), *(f"{count:,}" for count in counts))
    console.print(table)
    if gaps := [*(gap.in_words for gap in coverage.gaps(grid)), *coverage.underived(run).values()]:
        print_line(console, "Neither passed nor failed", "bold")
        for gap in gaps:
            print_line(console, f"  {one_line(gap, MESSAGE_CHARACTERS)}")
    for note in run.notes:
        print_line(console, note, "dim")
    for problem in coverage.problems(run):
        print_line(console, f"Problem: {problem}", "red")
    if run.interrupted:
        print_line(console, coverage.INTERRUPTED, "yellow")


def _print_verdict(run: Run, console: Console) -> None:
    style = STYLES.get(coverage.tone(run), "bold")
    print_line(console, f"{coverage.verdict(run)}. Seed {run.seed}, {run.seconds:,.0f} s.", style)
