"""The defects that the benchmark looks for. They are told by patterns, and so not by layerdiff's own grouping."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Sought:
    id: str
    about: str
    versions: str
    target: str
    op: str
    api: str
    dtype: str
    stage: str
    message: str
    inputs: str = ""
    link: str = ""

    def matches(self, message: str, inputs: str) -> bool:
        return bool(re.search(self.message, message) and re.search(self.inputs, inputs, re.DOTALL))

    def witness(self, findings: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
        """The first that shows this very defect, among the findings of a findings.json."""
        for finding in findings:
            if all(finding[name] == getattr(self, name) for name in ("op", "api", "dtype", "stage")):
                for cause in finding["causes"]:
                    if self.matches(cause["message"], cause["inputs"]):
                        return dict(cause)
        return None


def load() -> list[Sought]:
    return [
        Sought(**table)
        for table in tomllib.loads(Path(__file__).with_name("defects.toml").read_text("utf-8"))["defect"]
    ]
