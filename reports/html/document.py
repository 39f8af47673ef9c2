"""What every report.html has: the frame, the styles, the common scripts, and the policy that lets only those run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from layerdiff.reports.analysis.coverage import INTERRUPTED
from layerdiff.reports.model.text import counted, one_line, printable

from . import plotting
from .embedding import as_json, digest
from .page_data import short_dtype

# Each script may use at once what the earlier ones define. A page's keys come before these, and its others after.
_COMMON = ("dom", "overview", "search", "state", "table", "figure", "drawer", "controls")
_STYLES = ("base", "summary", "tables", "drawer")


def document(
    template: str,
    *,
    folder: str,
    scripts: Sequence[str],
    styles: Sequence[str] = (),
    overview: Mapping[str, Any],
    charts: bool,
    **context: Any,
) -> str:
    """`folder` has the page's own `scripts`, which read `overview`. The template is given `context`."""
    files = [(folder, "keys"), *(("common", name) for name in _COMMON), *((folder, name) for name in scripts)]
    script = "\n".join(['"use strict";', *(_source("scripts", home, f"{name}.js") for home, name in files)])
    library = plotting.library() if charts else None
    return (
        _environment()
        .get_template(template)
        .render(
            **context,
            interrupted=INTERRUPTED,
            overview=Markup(as_json(overview)),
            library=library,
            style=Markup("\n".join(_source("styles", f"{name}.css") for name in (*_STYLES, *styles))),
            script=Markup(script),
            # The page's policy lets these scripts run, and nothing else, should escaping ever fail.
            hashes=[digest(script), *([library.digest] if library else [])],
        )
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
        short=short_dtype,
        counted=counted,
        one_line=one_line,
        thousands="{:,}".format,
        moment=_moment,
        duration=_duration,
    )
    environment.globals.update(link=_link)
    return environment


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
