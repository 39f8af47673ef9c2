"""The defects, and whether a run has found one."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Defect:
    id: str
    target: str
    op: str
    api: str
    dtype: str
    stage: str
    about: str
    message: str
    inputs: str = ""
    link: str = ""

    def witness(self, findings: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
        """The first that shows this very defect, among the findings of a findings.json."""
        for finding in findings:
            if all(finding[name] == getattr(self, name) for name in ("op", "api", "dtype", "stage")):
                for cause in finding["causes"]:
                    if re.search(self.message, cause["message"]) and re.search(self.inputs, cause["inputs"], re.DOTALL):
                        return dict(cause)
        return None


def load() -> list[Defect]:
    entries = tomllib.loads(Path(__file__).with_name("defects.toml").read_text(encoding="utf-8"))["defect"]
    return [Defect(**entry) for entry in entries]
