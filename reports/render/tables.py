"""The defects, and the dtype, value, stability and errors tables, as DataFrames and CSV."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from layerdiff.reports.analysis import standing
from layerdiff.reports.analysis.fold import ordered
from layerdiff.reports.model.finding import KINDS
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import printable

FILES = {"dtype": "dtype.csv", "value": "value.csv", "stability": "stability.csv", "error": "errors.csv"}
DEFECTS = "defects.csv"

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
    homes, rows = standing.homes(standing.ranked(run)), []
    for finding in ordered(run.findings):
        first, *others = dict.fromkeys(homes(finding))
        rows.append([*(getattr(finding, column) for column in COLUMNS[:-2]), first, tuple(others)])
    return _frame(rows, COLUMNS)


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The findings of each kind."""
    whole = findings(run)
    return {kind: whole[whole["kind"] == kind].reset_index(drop=True) for kind in KINDS}


def defects(run: Run) -> pd.DataFrame:
    """One row for each defect, the worst first. The trigger is in words."""
    rows = ({**vars(defect), "trigger": defect.trigger.words} for defect in standing.ranked(run))
    return _frame([[row[column] for column in DEFECT_COLUMNS] for row in rows], DEFECT_COLUMNS)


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
