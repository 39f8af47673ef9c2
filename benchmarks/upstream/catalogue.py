"""The confirmed defects, which are the `notes` of known-findings.toml. docs/development.md describes their fields."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import cattrs

from layerdiff.known import defect_entry, known_file
from layerdiff.known.entry import within
from layerdiff.known.known_file_edits import KnownText

ROOT = Path(__file__).parents[2]
KNOWN = ROOT / "known-findings.toml"


@dataclass(frozen=True)
class Repro:
    case: str
    target: str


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
class Confirmed:
    name: str
    about: str
    versions: dict[str, str]
    repro: Repro | None = None
    excuse: tuple[Excuse, ...] = ()

    def holds_for(self, versions: Mapping[str, str]) -> bool:
        """One defect may reach several adapters, so only the packages that this target has are compared."""
        ranges = tuple((name.lower(), allowed) for name, allowed in self.versions.items() if name in versions)
        return bool(ranges) and within(ranges, versions)


@cache
def load() -> tuple[Confirmed, ...]:
    converter = cattrs.Converter(forbid_extra_keys=True)
    entries = tomllib.loads(KNOWN.read_text("utf-8"))["defect"].values()
    notes = ({"about": entry["reason"], **note} for entry in entries for note in entry.get("notes", ()))
    return tuple(sorted((converter.structure(note, Confirmed) for note in notes), key=lambda defect: defect.name))


def give_versions() -> None:
    """An entry that `accept` has added holds from the release of the framework in which it was found."""
    text = KnownText(known_file.opened(KNOWN))
    for section, table in text.tables(known_file.DEFECTS):
        own, _ = defect_entry.read(table)
        if not own.entry.versions and own.home.versions:
            text.rewrite(section, {"versions": own.home.versions[0][1]})
    if text.changed:
        text.save()


def is_excused(versions: Mapping[str, str], adapter: str, op: str, api: str, dtype: str) -> bool:
    return any(
        excuse.covers(adapter, op, api, dtype) and defect.holds_for(versions)
        for defect in load()
        for excuse in defect.excuse
    )
