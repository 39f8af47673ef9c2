"""report.html: one file that needs no network and no server. The verdict is plain HTML, and a script draws the rest."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from . import coverage, page_data, page_numbers, standing
from .finding import KINDS, Finding
from .fold import Row, fold_dtypes, short
from .message import mark
from .run import Run
from .text import counted, one_line, printable

# Each may use what the earlier ones define.
_SCRIPTS = ("dom", "model", "state", "table", "grid", "findings", "charts", "accuracy", "witness", "drawer", "main")
_STYLES = ("base", "summary", "tables", "drawer")
_LIBRARIES = ("d3.min.js", "plot.umd.min.js")
PLAIN = 2_000_000  # characters of numbers. More are compressed, and then grep no longer finds them


def page(run: Run, earlier: Sequence[Run] = ()) -> str:
    """`earlier` are the runs of the trend, oldest first."""
    grid = coverage.grid(run)
    overview = {**page_data.overview(run, grid, earlier), "xs": page_numbers.curve_middles()}
    numbers = [_json(own) for own in page_numbers.by_op(run, grid.ops)]
    packed = sum(map(len, numbers)) > PLAIN
    measured = any(tally.spread or tally.curves for tally in run.tallies)
    libraries = _LIBRARIES if measured or earlier else ()
    scripts = [_source("vendor", name) for name in libraries]
    scripts.append("\n".join(['"use strict";', *(_source("templates", "scripts", f"{n}.js") for n in _SCRIPTS)]))
    template = _environment().get_template("report.html")
    return template.render(
        run=run,
        verdict=coverage.verdict(run),
        tone=_tone(run),
        interrupted=coverage.INTERRUPTED,
        grid=grid,
        totals=coverage.totals(grid),
        records={target.name: target for target in run.targets},
        changes=_changes(run),
        context=standing.context(replace(run, findings=())),  # the changes list the findings
        measured=measured,
        nights=len(earlier) + 1,
        overview=Markup(_json(overview)),
        numbers=[Markup(_packed(text) if packed else text) for text in numbers],
        licences=_source("vendor", "LICENSES.txt") if libraries else "",
        style=Markup("\n".join(_source("templates", "styles", f"{name}.css") for name in _STYLES)),
        scripts=[Markup(script) for script in scripts],
        # The page's policy lets these scripts run, and nothing else, should escaping ever fail.
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _source("templates", name)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        short=short, counted=counted, one_line=one_line, thousands="{:,}".format, moment=_moment, duration=_duration
    )
    environment.globals.update(
        kinds=KINDS, states=page_data.STATES, standing=standing, mark=mark, link=_link, key=page_data.witness_key
    )
    environment.tests.update(new=page_data.is_new)
    return environment


def _tone(run: Run) -> str:
    """The state whose mark stands beside the verdict. A run that is not whole never gets the tick."""
    state = page_data.state_of(coverage.Outcome(run.tallies, run.findings)).replace("known", "agrees")
    whole = not (run.interrupted or run.problems)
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


def _json(value: Any) -> str:
    """Safe inside a script element, which only a `<` can end."""
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isprintable() else printable(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):  # as the script's Number() reads them
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, int | None):
        return value
    assert isinstance(value, Mapping)
    return {_plain(key): _plain(item) for key, item in value.items()}


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _source(*path: str) -> str:
    return resources.files(__package__).joinpath(*path).read_text(encoding="utf-8")
