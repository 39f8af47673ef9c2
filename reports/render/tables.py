"""The dtype, value, stability and errors tables, as DataFrames and CSV."""

from __future__ import annotations

import re

import pandas as pd

from layerdiff.reports.analysis.fold import ordered
from layerdiff.reports.model.finding import KINDS
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import printable

FILES = {"dtype": "dtype.csv", "value": "value.csv", "stability": "stability.csv", "error": "errors.csv"}

# Other programs read these: add at the end, and never rename.
COLUMNS = (
    *("id", "severity", "target", "op", "api", "dtype", "stage", "cause", "got", "want", "count", "message", "case"),
    *("kind", "adapter", "device", "mode"),
    *("status", "change", "origin", "note", "link"),
)

_NEGATIVE_NUMBER = re.compile(r"-(inf|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)")


def table(run: Run, kind: str) -> pd.DataFrame:
    """One row for each finding of this kind, majors first."""
    if kind not in KINDS:
        raise ValueError(f"Unknown kind {kind!r}. The kinds are {', '.join(KINDS)}.")
    rows = [[getattr(f, column) for column in COLUMNS] for f in ordered(run.findings) if f.kind == kind]
    # Objects, because got and want mix numbers with text, and Arrow's strings refuse lone surrogates.
    return pd.DataFrame(rows, columns=list(COLUMNS), dtype=object).astype({"count": "int64"})


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """All four, by kind."""
    return {kind: table(run, kind) for kind in KINDS}


def to_csv(frame: pd.DataFrame) -> str:
    # NaN is an answer here, not a missing value.
    return frame.map(_cell).to_csv(index=False, na_rep="nan", lineterminator="\n")


def _cell(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    risky = text.startswith("\t") or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not _NEGATIVE_NUMBER.fullmatch(text) else text
