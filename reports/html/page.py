"""report.html: one file that needs no network and no server. The verdict is plain HTML, and a script draws the rest."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from layerdiff.reports.analysis import coverage, standing, tried
from layerdiff.reports.analysis.fold import Row, fold_dtypes
from layerdiff.reports.model.finding import KINDS, Finding
from layerdiff.reports.model.message import mark
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import counted, one_line, printable

from . import page_data, page_numbers, plotting
from .embedding import as_json, digest, packed

# Each may use what the earlier ones define.
_SCRIPTS = (
    "dom",
    "model",
    "state",
    "table",
    "grid",
    "findings",
    "figure",
    "charts",
    "accuracy",
    "witness",
    "drawer",
    "main",
)
_STYLES = ("base", "summary", "tables", "drawer")
PLAIN = 2_000_000  # characters of numbers. More are compressed, and then grep no longer finds them


def page(run: Run, earlier: Sequence[Run] = ()) -> str:
    """`earlier` are the runs of the trend, oldest first."""
    grid = coverage.grid(run)
    overview = {**page_data.overview(run, grid, earlier), "xs": page_numbers.curve_middles()}
    numbers = [as_json(own) for own in page_numbers.by_op(run, grid.ops)]
    large = sum(map(len, numbers)) > PLAIN
    measured = any(tally.spread or tally.curves for tally in run.tallies)
    library = plotting.library() if measured or earlier else None
    script = "\n".join(['"use strict";', *(_source("scripts", f"{name}.js") for name in _SCRIPTS)])
    template = _environment().get_template("report.html")
    return template.render(
        run=run,
        verdict=coverage.verdict(run),
        tone=_tone(run),
        interrupted=coverage.INTERRUPTED,
        problems=coverage.problems(run),
        tried=tried.lines(run),
        grid=grid,
        totals=coverage.totals(grid),
        records={target.name: target for target in run.targets},
        changes=_changes(run),
        context=standing.context(replace(run, findings=())),  # the changes list the findings
        measured=measured,
        nights=len(earlier) + 1,
        overview=Markup(as_json(overview)),
        numbers=[Markup(packed(text) if large else text) for text in numbers],
        library=library,
        style=Markup("\n".join(_source("styles", f"{name}.css") for name in _STYLES)),
        script=Markup(script),
        # The page's policy lets these scripts run, and nothing else, should escaping ever fail.
        hashes=[digest(script), *([library.digest] if library else [])],
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        short=page_data.short_dtype,
        counted=counted,
        one_line=one_line,
        thousands="{:,}".format,
        moment=_moment,
        duration=_duration,
    )
    environment.globals.update(
        kinds=KINDS, states=page_data.STATES, standing=standing, mark=mark, link=_link, key=page_data.witness_key
    )
    environment.tests.update(new=page_data.is_new)
    return environment


def _tone(run: Run) -> str:
    """The state whose mark stands beside the verdict. A run that is not whole never gets the tick."""
    state = page_data.state_of(coverage.RunPart(run.tallies, run.findings)).replace("known", "agrees")
    whole = not (run.interrupted or coverage.problems(run))
    return state if state in ("major", "minor", "failed") or (state == "agrees" and whole) else "inconclusive"


def _changes(run: Run) -> dict[str, list[Row]]:
    """By their heading, the most pressing first."""
    groups: dict[str, list[Finding]] = {"new": [], "worse": [], "changed": []}
    for finding in filter(page_data.is_new, run.findings):
        groups.get(finding.status, groups["new"]).append(finding)
    groups["known, but worse than in the baseline"] = standing.known_but_worse(run)
    rank = {(finding.target, finding.id): place for place, finding in enumerate(standing.pressing(run.findings))}
    return {
        name: sorted(fold_dtypes(own), key=lambda row: rank[row.first.target, row.first.id])
        for name, own in groups.items()
    }


def _link(**state: str) -> str:
    return "#" + urlencode({name: printable(value) for name, value in state.items()})


def _moment(started: str) -> str:
    with suppress(ValueError, OverflowError):
        return f"{datetime.fromisoformat(started).astimezone(UTC):%a %Y-%m-%d %H:%M} UTC"
    return started


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 180 else f"{seconds / 60:.0f} min"


def _source(*path: str) -> str:
    return resources.files(__package__).joinpath("templates", *path).read_text(encoding="utf-8")
