"""report.html of an audit or a comparison. The verdict and the summary are plain HTML."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from layerdiff.reports.analysis import layers
from layerdiff.reports.analysis.layers import KNOWN, LayerCall, Outcome
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.defect import Defect, Member
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.whole_model import (
    AGREED,
    COMPARISON,
    FUSED,
    INCONCLUSIVE,
    MAJOR,
    MINOR,
    NOT_JUDGED,
    NUMBERS,
    LayerRow,
)
from layerdiff.reports.render import model_words

from . import page_data
from .document import document

_SCRIPTS = ("data", "tree", "depth", "defects", "layer", "main")
_STATES = {
    MAJOR: (page_data.STATES[MAJOR][0], "it has a major finding"),
    MINOR: (page_data.STATES[MINOR][0], "it has a minor finding"),
    KNOWN: page_data.STATES[KNOWN],
    INCONCLUSIVE: page_data.STATES[INCONCLUSIVE],
    NOT_JUDGED: ("○", "there was nothing to hold it to"),
    AGREED: page_data.STATES["agrees"],
    FUSED: ("≈", "the port has no such value, and a later layer that depends on it agrees"),
}
# The call has the first two, and the others become the row's state and findings.
_FIELDS = tuple(one.name for one in fields(LayerRow) if one.name not in ("layer", "op", "status", "finding"))


def model_page(run: Run) -> str:
    record, calls, found = layers.record_of(run), layers.layer_calls(run), layers.model_defects(run)
    first = layers.first_parting(run, calls)
    measures = (value for row in record.layers for value in (row.own_error, row.accumulated_error, row.headroom))
    return document(
        "model.html",
        folder="model",
        scripts=_SCRIPTS,
        styles=("model",),
        overview={**_overview(run, calls, found), "first": first and first.call.key},
        charts=any(value is not None for value in measures),
        run=run,
        verdict=record.verdict,
        tone=layers.model_tone(run),
        states=_STATES,
        problems=layers.shortfalls(run),
        subject=record.subject,
        counts=layers.counts_by_dtype(calls),
        first=first,
        paragraphs=model_words.paragraphs(run),
        defects=found,
        layer_name=model_words.layer_name,
        layer_names=model_words.layer_names,
        target_words=model_words.target_words,
    )


def _overview(run: Run, calls: Sequence[LayerCall], found: Sequence[Defect]) -> dict[str, Any]:
    """The page has one finding for each witness. Rows and defects name them by their place in that list."""
    record, dtypes = layers.record_of(run), layers.dtypes_of(run)
    members = [(defect.id, member) for defect in found for member in defect.members]
    of_finding, of_defect, shown_in = defaultdict(list), defaultdict(list), defaultdict(list)
    for place, (identity, member) in enumerate(members):
        of_finding[id(member.finding)].append(place)
        of_defect[identity].append(place)
    for call in calls:
        for finding in (finding for outcome in call.outcomes for finding in outcome.findings):
            shown_in[id(finding)].append(call.key)

    def values(outcome: Outcome) -> list[Any]:
        places = [place for finding in outcome.findings for place in of_finding[id(finding)]]
        return [*(_value(outcome.row, name) for name in _FIELDS), outcome.state, places]

    return {
        "comparison": record.task == COMPARISON,
        "states": {name: {"mark": _STATES[name][0], "meaning": _STATES[name][1]} for name in layers.STATES},
        # These speak of an op and its reference, and would mislead about a port.
        "causes": {cause.value: cause.sentence for cause in Cause if record.task != COMPARISON},
        "dtypes": dtypes,
        "short": [(dtype, page_data.short_dtype(dtype)) for dtype in dtypes],
        "stages": sorted({row.stage for row in record.layers}),
        "fields": [*_FIELDS, "state", "findings"],
        "numbers": NUMBERS,
        "calls": [{**_call(call), "rows": list(map(values, call.outcomes))} for call in calls],
        "defects": [{**_defect(defect), "findings": of_defect[defect.id]} for defect in found],
        "findings": [{**_finding(one), "defect": home, "calls": shown_in[id(one.finding)]} for home, one in members],
    }


def _value(row: LayerRow, name: str) -> object:
    """NumPy's scalars too."""
    value = getattr(row, name)
    return value if value is None or isinstance(value, str) else float(value) if name in NUMBERS else int(value)


def _call(call: LayerCall) -> dict[str, Any]:
    row = call.outcomes[0].row
    return {"key": call.key, "layer": row.layer, "op": row.op, "depth": int(row.depth)}


def _defect(defect: Defect) -> dict[str, Any]:
    return {
        **{name: getattr(defect, name) for name in ("id", "title", "severity")},
        "known": defect.status == KNOWN,
        "trigger": defect.trigger.words,
        "layers": len(defect.layers),
    }


def _finding(member: Member) -> dict[str, Any]:
    finding, witness = member
    return {
        **{name: getattr(finding, name) for name in ("layer", "dtype", "stage", "severity")},
        **{name: getattr(witness, name) for name in ("cause", "message", "inputs")},
        "known": finding.status == KNOWN,
        "note": witness.note or finding.note,
        "address": witness.link or finding.link,
        "replay": witness.case,
    }
