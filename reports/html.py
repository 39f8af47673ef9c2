"""report.html: one file that needs no network and no server."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import jinja2
from markupsafe import Markup

from . import coverage, standing
from .fold import by_kind, ordered, short
from .message import mark, repro_command, witnesses
from .run import Run
from .text import counted, one_line, printable

# Each state has a mark of its own, so that the grid reads without colour.
_STATES: dict[coverage.State, tuple[str, str]] = {
    "agrees": ("✓", "no finding"),
    "minor": ("▲", "real, but small or on extreme input"),
    "major": ("✕", "wrong on ordinary input"),
    "failed": ("!", "with no finding recorded"),
    "inconclusive": ("?", "bounds too wide to tell"),
    "unsupported": ("∅", "the target cannot express it"),
    "not offered": ("\N{EN DASH}", "the target does not have the op"),
    "not run": ("·", "no cases"),
}


def page(run: Run) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(short=short, counted=counted, one_line=one_line, thousands="{:,}".format)
    grid = coverage.grid(run)
    script = _source("report.js")
    return environment.get_template("report.html").render(
        run=run,
        verdict=coverage.verdict(run),
        interrupted=coverage.INTERRUPTED,
        grid=grid,
        totals=coverage.totals(grid),
        records={target.name: target for target in run.targets},
        gaps=coverage.gaps(grid),
        families=_families(run, grid),
        states=_STATES,
        states_used={cell.state for cell in grid.cells.values()},
        tables=by_kind(run.findings),
        # A finding's id is the same on two releases of a framework, so it cannot be the anchor.
        anchors={(f.target, f.id): f"f{number}" for number, f in enumerate(ordered(run.findings), 1)},
        standing=standing,
        alarms=standing.alarms(run),
        mark=mark,
        witnesses=witnesses,
        repro_command=repro_command,
        style=Markup(_source("report.css")),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing else, should escaping ever fail.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _families(run: Run, grid: coverage.Grid) -> dict[str, list[str]]:
    """An op's family is known from its tallies, so an op that never ran has none."""
    family_of = {tally.op: tally.family for tally in run.tallies}
    families: dict[str, list[str]] = {}
    for op in sorted(grid.ops, key=lambda op: op not in family_of):
        families.setdefault(family_of.get(op, "other"), []).append(op)
    return families


def _source(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
