"""report.html: one file that needs no network and no server. The verdict is plain HTML, and a script draws the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from markupsafe import Markup

from layerdiff.reports.analysis import coverage, standing, tried
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.finding import KINDS
from layerdiff.reports.model.message import defect_mark
from layerdiff.reports.model.run import Run

from . import page_data, page_numbers
from .document import document
from .embedding import as_json, packed
from .model_page import model_page

_SCRIPTS = ("data", "grid", "findings", "defects", "charts", "accuracy", "answers", "witness", "panels", "main")
_KNOWN_BUT_WORSE = "Known, but worse than in the baseline"
PLAIN = 2_000_000  # characters of numbers. More are compressed, and then grep no longer finds them


def page(run: Run, earlier: Sequence[Run] = ()) -> str:
    """`earlier` are the runs of the trend, oldest first."""
    if run.model:
        return model_page(run)
    grid = coverage.grid(run)
    found = standing.ranked(run)
    groups = standing.grouped(run, run.fail_on) if run.compared else {"": found}
    overview = {**page_data.overview(run, grid, found, groups, earlier), "xs": page_numbers.curve_middles()}
    numbers = [as_json(own) for own in page_numbers.by_op(run, grid.ops)]
    large = sum(map(len, numbers)) > PLAIN
    measured = any(tally.spread or tally.curves for tally in run.tallies)
    return document(
        "report.html",
        folder="run",
        scripts=_SCRIPTS,
        overview=overview,
        charts=measured or bool(earlier),
        run=run,
        verdict=coverage.verdict(run),
        tone=coverage.tone(run),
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
        numbers=[Markup(packed(text) if large else text) for text in numbers],
        kinds=KINDS,
        states=page_data.STATES,
        standing=standing,
        mark=defect_mark,
    )


def _changes(run: Run, found: Sequence[Defect], groups: Mapping[str, list[Defect]]) -> dict[str, list[Defect]]:
    """By their heading, the most pressing first."""
    worse = {(finding.target, finding.id) for finding in standing.known_but_worse(run)}
    return {
        **{name: own for name, own in groups.items() if name != standing.KNOWN},
        _KNOWN_BUT_WORSE: [one for one in found if any((f.target, f.id) in worse for f, _ in one.members)],
    }
