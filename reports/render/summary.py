"""summary.md, for a CI job's page: the verdict first, and short whatever the size of the run."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence

from layerdiff.reports.analysis import coverage, layers, standing, tried
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.message import defect_mark, repro_command
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import counted, one_line, printable

from .model_words import HEADING, VERBATIM, Passage, count_words, layer_names, paragraphs, target_words

# GitHub drops a job summary of over 1 MiB. There are at most twenty sections of this size.
_SECTION_BYTES = 40_000
_CELL_CHARACTERS = 400
_PASSAGE_CHARACTERS = 2_000

# Markup, and what GitHub makes into links, mentions, emoji, mathematics or a nested list.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$@]|:(?=\S)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= |$)", re.IGNORECASE)


def markdown(run: Run) -> str:
    return "\n\n".join(filter(None, _of_model(run) if run.model else _of_ops(run))) + "\n"


def _of_model(run: Run) -> list[str]:
    record, found = layers.record_of(run), layers.model_defects(run)
    facts = (record.subject, *map(target_words, run.targets), f"seed {run.seed}", f"started {run.started}")
    counts = layers.counts_by_dtype(layers.layer_calls(run))
    rows = [
        (one.status or one.severity, one.title, layer_names(one), ", ".join(one.dtypes), one.message, one.id)
        for one in found
    ]
    return [
        f"# {_escape(record.verdict, _PASSAGE_CHARACTERS)}",
        _escape(f"layerdiff {run.version}, {', '.join(facts)}"),
        _list("Problems", ([coverage.INTERRUPTED] if run.interrupted else []) + layers.shortfalls(run)),
        _section("", [f"{_passage(passage)}\n" for own in paragraphs(run) for passage in own]).strip("\n"),
        _table("Defects", ("severity", "defect", "layers", "dtypes", "example", "id"), rows),
        _commands(found, "Lines that replay them", lambda one: printable(one.case)),
        _list("Layer calls", [f"{dtype}: {count_words(own)}" for dtype, own in counts.items()]),
    ]


def _passage(passage: Passage) -> str:
    if passage.style == VERBATIM:
        return textwrap.indent(passage.text, "    ")
    return "### " * (passage.style == HEADING) + _escape(passage.text, _PASSAGE_CHARACTERS)


def _of_ops(run: Run) -> list[str]:
    grid = coverage.grid(run)
    found = standing.ranked(run)
    problems = ([coverage.INTERRUPTED] if run.interrupted else []) + coverage.problems(run)
    return [
        f"# {coverage.verdict(run)}",
        *(_standing(run) if run.compared else ()),
        _escape(f"layerdiff {run.version}, seed {run.seed}, {counted(len(grid.ops), 'op')}, started {run.started}"),
        *map(_escape, run.notes[:10]),
        _list("Problems", problems),
        *(() if run.compared else _defects("Major defects", [one for one in found if one.severity == "major"])),
        _table(
            "Totals",
            ("target", "agreed", "failed", "inconclusive", "unsupported", "major defects", "minor defects"),
            [
                (target, *(f"{count:,}" for count in (*total.counts.values(), *coverage.by_severity(found, target))))
                for target, total in coverage.totals(grid).items()
            ],
        ),
        _list(
            "Neither passed nor failed",
            [*(gap.in_words for gap in coverage.gaps(grid)), *coverage.underived(run).values()],
        ),
        _brief("Known defects", standing.grouped(run, run.fail_on)[standing.KNOWN]),
        "" if run.compared else _brief("Minor defects", [one for one in found if one.severity == "minor"]),
        _list("What was tried", tried.lines(run)),
    ]


def _standing(run: Run) -> list[str]:
    groups = standing.grouped(run, run.fail_on)
    return [
        *(block for title in standing.GROUPS[:-1] for block in _defects(title, groups[title], marked=True)),
        _list("Fixed", [standing.absence_line(one) for one in standing.absent(run, "fixed")]),
        _list("Not verified", [standing.absence_line(one) for one in standing.absent(run, "not verified")]),
        _list("Compared with", standing.context(run)),
    ]


def _defects(title: str, found: Sequence[Defect], *, marked: bool = False) -> list[str]:
    header = ("impact", "target", "defect", "when", "example", "id")
    rows: list[tuple[str, ...]] = [
        (one.impact, ", ".join(one.targets), one.title, one.trigger.words, one.message, one.id) for one in found
    ]
    if marked:
        rows = [(defect_mark(one), one.severity, *row, _remark(one)) for one, row in zip(found, rows, strict=True)]
    return [
        _table(title, ("status", "severity", *header, "note") if marked else header, rows),
        _commands(found, "Commands that reproduce them", lambda one: repro_command(one.case, one.target)),
    ]


def _brief(title: str, found: Sequence[Defect]) -> str:
    """Folded, since these are many and call for no action tonight."""
    header = ("severity", "impact", "target", "defect", "id", "note")
    rows = [(one.severity, one.impact, ", ".join(one.targets), one.title, one.id, _remark(one)) for one in found]
    width = len(header) - (not any(row[-1] for row in rows))
    table = _table("", header[:width], [row[:width] for row in rows])
    return table and f"<details><summary>{title}: {len(found):,}</summary>\n\n{table}\n\n</details>"


def _remark(defect: Defect) -> str:
    return f"{defect.note} {defect.link}"


def _list(title: str, items: Sequence[str]) -> str:
    return _section(f"## {title}\n", [f"- {_escape(item)}" for item in items])


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = (title and f"## {title}\n\n") + f"| {' | '.join(header)} |\n|{'---|' * len(header)}"
    return _section(head, [f"| {' | '.join(map(_escape, row))} |" for row in rows])


def _commands(found: Sequence[Defect], title: str, command: Callable[[Defect], str]) -> str:
    # An indented block has no closing fence for a name to forge.
    entries = [
        f"    # {one_line(f'{one.id} {one.title}', _CELL_CHARACTERS)}\n    " + command(one).replace("\n", "\n    ")
        for one in found
    ]
    section = _section(f"<details><summary>{title}</summary>\n", entries)
    return section and f"{section}\n\n</details>"


def _section(head: str, entries: Sequence[str]) -> str:
    size = 0
    for shown, entry in enumerate(entries):
        size += len(entry.encode()) + 1
        if size > _SECTION_BYTES:
            return "\n".join([head, *entries[:shown], "", f"{len(entries) - shown:,} more are in report.html."])
    return "\n".join([head, *entries]) if entries else ""


def _escape(text: str, limit: int = _CELL_CHARACTERS) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, limit))
