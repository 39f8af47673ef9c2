"""The defects, the dtype, value, stability and errors tables, and a model's layers, as DataFrames and CSV."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import fields

import pandas as pd

from layerdiff.reports.analysis import standing
from layerdiff.reports.analysis.fold import ordered
from layerdiff.reports.analysis.layers import model_defects
from layerdiff.reports.model.finding import KINDS
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import printable
from layerdiff.reports.model.whole_model import NUMBERS, LayerRow

FILES = {"dtype": "dtype.csv", "value": "value.csv", "stability": "stability.csv", "error": "errors.csv"}
DEFECTS = "defects.csv"
LAYERS = "layers.csv"

# Other programs read these: add at the end, and never rename.
COLUMNS = (
    *("id", "severity", "target", "op", "api", "dtype", "stage", "cause", "got", "want", "count", "message", "case"),
    *("kind", "adapter", "device", "mode"),
    *("status", "change", "origin", "note", "link"),
    *("defect", "other_defects"),
)
DEFECT_COLUMNS = (
    *("id", "severity", "impact", "title", "adapter", "trigger", "cause", "ops", "apis", "targets", "dtypes", "stages"),
    *("count", "message", "case", "target", "findings", "status", "origin", "note", "link"),
)

_NEGATIVE_NUMBER = re.compile(r"-(inf|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)")


def findings(run: Run) -> pd.DataFrame:
    """One row for each finding, majors first. `defect` is that of the row's own witness."""
    if run.model:
        return _model_findings(run)
    homes, rows = standing.homes(standing.ranked(run)), []
    for finding in ordered(run.findings):
        first, *others = dict.fromkeys(homes(finding))
        rows.append([*(getattr(finding, column) for column in COLUMNS[:-2]), first, tuple(others)])
    return _frame(rows, COLUMNS)


def _model_findings(run: Run) -> pd.DataFrame:
    homes = {id(witness): defect.id for defect in model_defects(run) for _, witness in defect.members}
    rows = []
    for finding in sorted(run.findings, key=lambda finding: finding.severity != "major"):
        first, *others = dict.fromkeys(homes[id(witness)] for witness in finding.causes)
        rows.append([*(getattr(finding, column) for column in COLUMNS[:-2]), first, tuple(others), finding.layer])
    return _frame(rows, (*COLUMNS, "layer"))


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The findings of each kind."""
    whole = findings(run)
    return {kind: whole[whole["kind"] == kind].reset_index(drop=True) for kind in KINDS}


def defects(run: Run) -> pd.DataFrame:
    """One row for each defect, the worst first. The trigger is in words."""
    found = model_defects(run) if run.model else standing.ranked(run)
    columns = (*DEFECT_COLUMNS, "layers") if run.model else DEFECT_COLUMNS
    rows = ({**vars(defect), "trigger": defect.trigger.words} for defect in found)
    return _frame([[row[column] for column in columns] for row in rows], columns)


def layers(run: Run) -> pd.DataFrame:
    """One row for each layer call, dtype and stage. What was not measured is NaN."""
    return _layers(run, math.nan).astype({"depth": "int64", **dict.fromkeys(NUMBERS, float)})


def layers_csv(run: Run) -> str:
    """What was not measured is empty, since NaN is an answer."""
    return to_csv(_layers(run, ""))


def _layers(run: Run, unmeasured: object) -> pd.DataFrame:
    records = run.model.layers if run.model else ()
    rows = [[unmeasured if value is None else value for value in vars(row).values()] for row in records]
    return pd.DataFrame(rows, columns=[one.name for one in fields(LayerRow)], dtype=object)


def _frame(rows: Sequence[Sequence[object]], columns: Sequence[str]) -> pd.DataFrame:
    # Objects, because got and want mix numbers with text, and Arrow's strings refuse lone surrogates.
    return pd.DataFrame(rows, columns=list(columns), dtype=object).astype({"count": "int64"})


def to_csv(frame: pd.DataFrame) -> str:
    # NaN is an answer here, not a missing value.
    return frame.map(_cell).to_csv(index=False, na_rep="nan", lineterminator="\n")


def _cell(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if isinstance(value, tuple):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    risky = text.startswith("\t") or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not _NEGATIVE_NUMBER.fullmatch(text) else text
