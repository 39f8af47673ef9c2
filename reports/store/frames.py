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


def load(folder: str | PathLike[str]) -> RunTables:
    """Read the folder that `layerdiff run` wrote. It needs no framework, and changes nothing there."""
    run = load_run(Path(folder))
    return RunTables(verdict(run), tables.defects(run), tables.findings(run), tables.tables(run))
