"""`layerdiff.load`: a stored run as pandas DataFrames."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from layerdiff.reports.analysis.coverage import verdict
from layerdiff.reports.render import tables

from .folder import load as load_run


@dataclass(frozen=True, eq=False)
class RunTables:
    """A stored run. The columns are those of its CSV files."""

    verdict: str
    defects: pd.DataFrame = field(repr=False)  # the worst first
    findings: pd.DataFrame = field(repr=False)  # majors first
    tables: dict[str, pd.DataFrame] = field(repr=False)  # the findings by kind: dtype, value, stability and error
    layers: pd.DataFrame = field(repr=False)  # of an audit or a comparison, in order of execution. Otherwise empty.


def load(folder: str | PathLike[str]) -> RunTables:
    """Read the folder of a run, an audit or a comparison. It needs no framework, and changes nothing there."""
    run = load_run(Path(folder))
    sentence = run.model.verdict if run.model else verdict(run)
    return RunTables(sentence, tables.defects(run), tables.findings(run), tables.tables(run), tables.layers(run))
