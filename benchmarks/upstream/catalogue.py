"""Read the catalogue. defects/README.md describes its fields."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import cattrs

from layerdiff.known.entry import within

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Repro:
    case: str
    target: str


@dataclass(frozen=True)
class Sought:
    target: str
    op: str
    api: str
    dtype: str
    stage: str
    message: str
    inputs: str = ""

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


@dataclass(frozen=True)
class Excuse:
    op: str
    api: str
    adapters: tuple[str, ...]
    dtypes: tuple[str, ...]
    note: str = ""
    env: dict[str, str] = field(default_factory=dict)

    def covers(self, adapter: str, op: str, api: str, dtype: str) -> bool:
        named = fnmatchcase(op, self.op) and fnmatchcase(api, self.api)
        return named and adapter in self.adapters and dtype in self.dtypes


@dataclass(frozen=True)
class Defect:
    id: str
    file: str
    about: str
    versions: dict[str, str]
    link: str = ""
    repro: Repro | None = None
    sought: Sought | None = None
    excuse: tuple[Excuse, ...] = ()

    @property
    def address(self) -> str:
        """As an entry of the known findings links to it."""
        return f"defects/{self.file}#{self.id}"

    def holds_for(self, versions: Mapping[str, str]) -> bool:
        """One defect may reach several adapters, so only the packages that this target has are compared."""
        ranges = tuple((name.lower(), allowed) for name, allowed in self.versions.items() if name in versions)
        return bool(ranges) and within(ranges, versions)


@cache
def load() -> tuple[Defect, ...]:
    converter = cattrs.Converter(forbid_extra_keys=True)
    return tuple(
        converter.structure({**entry, "file": path.name}, Defect)
        for path in sorted((ROOT / "defects").glob("*.toml"))
        for entry in tomllib.loads(path.read_text("utf-8"))["defect"]
    )


def is_excused(versions: Mapping[str, str], adapter: str, op: str, api: str, dtype: str) -> bool:
    return any(
        excuse.covers(adapter, op, api, dtype) and defect.holds_for(versions)
        for defect in load()
        for excuse in defect.excuse
    )
