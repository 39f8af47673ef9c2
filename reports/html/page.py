"""report.html: one file that needs no network and no server. The verdict is plain HTML, and a script draws the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from layerdiff.reports.analysis import coverage, standing, tried
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.finding import KINDS
from layerdiff.reports.model.message import defect_mark
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import counted, one_line, printable

from . import page_data, page_numbers, plotting
from .embedding import as_json, digest, packed

# Each may use what the earlier ones define.
_SCRIPTS = (
    "dom",
    "search",
    "model",
    "state",
    "table",
    "grid",
    "findings",
    "defects",
    "figure",
    "charts",
    "accuracy",
    "answers",
    "witness",
    "drawer",
    "main",
)
_STYLES = ("base", "summary", "tables", "drawer")
_KNOWN_BUT_WORSE = "Known, but worse than in the baseline"
PLAIN = 2_000_000  # characters of numbers. More are compressed, and then grep no longer finds them


def page(run: Run, earlier: Sequence[Run] = ()) -> str:
    """`earlier` are the runs of the trend, oldest first."""
    grid = coverage.grid(run)
    found = standing.ranked(run)
    groups = standing.grouped(run, run.fail_on) if run.compared else {"": found}
    overview = {**page_data.overview(run, grid, found, groups, earlier), "xs": page_numbers.curve_middles()}
    numbers = [as_json(own) for own in page_numbers.by_op(run, grid.ops)]
    large = sum(map(len, numbers)) > PLAIN
    measured = any(tally.spread or tally.curves for tally in run.tallies)
    library = plotting.library() if measured or earlier else None
    script = "\n".join(['"use strict";', *(_source("scripts", f"{name}.js") for name in _SCRIPTS)])
    template = _environment().get_template("report.html")
    return template.render(
        run=run,
        verdict=coverage.verdict(run),
        tone=coverage.tone(run),
        interrupted=coverage.INTERRUPTED,
        problems=coverage.problems(run),
        tried=tried.lines(run),
        grid=grid,
        totals=coverage.totals(grid),
        records={target.name: target for target in run.targets},
        defects=found,
        by_target={target: coverage.by_severity(found, target) for target in grid.targets},
        red_by_target=Counter(target for one in standing.red(run, run.fail_on) for target in one.targets),
        underived=coverage.underived(run),
        changes=_changes(run, found, groups),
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
    environment.globals.update(kinds=KINDS, states=page_data.STATES, standing=standing, mark=defect_mark, link=_link)
    return environment


def _changes(run: Run, found: Sequence[Defect], groups: Mapping[str, list[Defect]]) -> dict[str, list[Defect]]:
    """By their heading, the most pressing first."""
    worse = {(finding.target, finding.id) for finding in standing.known_but_worse(run)}
    return {
        **{name: own for name, own in groups.items() if name != standing.KNOWN},
        _KNOWN_BUT_WORSE: [one for one in found if any((f.target, f.id) in worse for f, _ in one.members)],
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
