"""summary.md, for a CI job's page: the verdict first, and short whatever the size of the run."""

from __future__ import annotations

import re
from collections.abc import Sequence

from layerdiff.reports.analysis import coverage, standing, tried
from layerdiff.reports.analysis.fold import fold_causes, fold_dtypes, short
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.message import mark, repro_command
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import counted, one_line

# GitHub drops a job summary of over 1 MiB. There are at most twelve sections of this size.
_SECTION_BYTES = 40_000
_CELL_CHARACTERS = 400

# Markup, and what GitHub makes into links, mentions, emoji, mathematics or a nested list.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$@]|:(?=\S)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= |$)", re.IGNORECASE)


def markdown(run: Run) -> str:
    grid = coverage.grid(run)
    majors = fold_dtypes(finding for finding in run.findings if finding.severity == "major")
    minors = fold_causes(finding for finding in run.findings if finding.severity == "minor")
    problems = ([coverage.INTERRUPTED] if run.interrupted else []) + coverage.problems(run)
    blocks = [
        f"# {coverage.verdict(run)}",
        *(_standing(run) if run.compared else ()),
        _escape(f"layerdiff {run.version}, seed {run.seed}, {counted(len(grid.ops), 'op')}, started {run.started}"),
        *map(_escape, run.notes[:10]),
        _list("Problems", problems),
        _table(
            "Totals",
            ("target", "agreed", "failed", "inconclusive", "unsupported", "major", "minor"),
            [
                (target, *(f"{count:,}" for count in (*total.counts.values(), total.major, total.minor)))
                for target, total in coverage.totals(grid).items()
            ],
        ),
        _list("Neither passed nor failed", [gap.in_words for gap in coverage.gaps(grid)]),
        _table(
            "All major findings" if run.compared else "Major findings",
            ("kind", "target", "op", "dtype", "stage", "what happened"),
            [(r.first.kind, r.first.target, r.first.op, short(*r.dtypes), r.first.stage, r.message) for r in majors],
        ),
        _commands([row.first for row in majors if not run.compared]),
        _table(
            "All minor findings" if run.compared else "Minor findings",
            ("target", "cause", "dtype", "ops"),
            [(row.target, row.cause, short(*row.dtypes), ", ".join(row.ops)) for row in minors],
        ),
        _list("What was tried", tried.lines(run)),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _standing(run: Run) -> list[str]:
    alarms = standing.alarms(run)
    rows = [(mark(f), f.severity, f.target, f.op, short(f.dtype), f.stage, f.message, f.note, f.id) for f in alarms]
    header = ("status", "severity", "target", "op", "dtype", "stage", "what happened", "note", "id")
    return [
        _table("New or worse", header, rows),
        _commands(alarms),
        _list("Fixed", [standing.absence_line(one) for one in standing.absent(run, "fixed")]),
        _list("Not verified", [standing.absence_line(one) for one in standing.absent(run, "not verified")]),
        _list("Compared with", standing.context(run)),
    ]


def _list(title: str, items: Sequence[str]) -> str:
    return _section(f"## {title}\n", [f"- {_escape(item)}" for item in items])


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = f"## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}"
    return _section(head, [f"| {' | '.join(map(_escape, row))} |" for row in rows])


def _commands(findings: Sequence[Finding]) -> str:
    # An indented block has no closing fence for a name to forge.
    entries = [
        f"    # {one_line(f'{f.kind} {f.op} {f.dtype} {f.stage}')}\n    "
        + repro_command(f.case, f.target).replace("\n", "\n    ")
        for f in findings
    ]
    section = _section("<details><summary>Commands that reproduce them</summary>\n", entries)
    return section and f"{section}\n\n</details>"


def _section(head: str, entries: Sequence[str]) -> str:
    size = 0
    for shown, entry in enumerate(entries):
        size += len(entry.encode()) + 1
        if size > _SECTION_BYTES:
            return "\n".join([head, *entries[:shown], "", f"{len(entries) - shown:,} more are in report.html."])
    return "\n".join([head, *entries]) if entries else ""


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, _CELL_CHARACTERS))
