"""The defects that the benchmark looks for. They are told by patterns, and so not by layerdiff's own grouping."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

LISTS = ("defects", "calls")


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
    shown_by: str = ""  # the ops whose findings count, if not just the one that is run. It is a glob, as the api is.
    budget: str = ""  # if not the usual one

    def matches(self, message: str, inputs: str) -> bool:
        return bool(re.search(self.message, message) and re.search(self.inputs, inputs, re.DOTALL))

    def witness(self, findings: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
        """The first that shows this very defect, among the findings of a findings.json."""
        place = {"op": self.shown_by or self.op, "api": self.api, "dtype": self.dtype, "stage": self.stage}
        for finding in findings:
            if all(fnmatchcase(finding[name], glob) for name, glob in place.items()):
                for cause in finding["causes"]:
                    if self.matches(cause["message"], cause["inputs"]):
                        return dict(cause)
        return None


def load(name: str = LISTS[0]) -> list[Sought]:
    text = Path(__file__).with_name(f"{name}.toml").read_text("utf-8")
    return [Sought(**table) for table in tomllib.loads(text)["defect"]]
