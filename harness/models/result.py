"""The result of an audit or a comparison."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import printable
from layerdiff.reports.model.whole_model import ModelRecord
from layerdiff.reports.render import tables
from layerdiff.reports.store import folder as run_folder
from layerdiff.reports.store.errors import WriteError


@dataclass(frozen=True, repr=False)
class ModelResult:
    """False on a major finding. Print it to read the summary."""

    run: Run

    @property
    def findings(self) -> list[Finding]:
        return list(self.run.findings)

    @cached_property
    def layers(self) -> pd.DataFrame:
        """A row for each layer call, dtype and stage, in order of execution."""
        return tables.layers(self.run)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write a stored run into a new or empty folder. Returns the path of its report."""
        home = run_folder.claim(Path(folder), self.run.seed)
        try:
            run_folder.save(self.run, home)
        except WriteError:
            run_folder.release(home)
            raise
        return home / run_folder.REPORT

    def __bool__(self) -> bool:
        return not any(finding.severity == "major" and finding.status != "known" for finding in self.run.findings)

    def __str__(self) -> str:
        return printable("\n\n".join((self._record.verdict, *self._record.summary)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {printable(self._record.verdict)}>"

    @property
    def _record(self) -> ModelRecord:
        assert self.run.model is not None
        return self.run.model
