"""The known-findings file. It is the user's, so whatever is added to it leaves their comments and order alone."""

from __future__ import annotations

import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from . import toml_file
from .cases import ids
from .entry import Entry
from .errors import UsageError
from .measure import NUMERIC
from .reports.finding import Measure
from .reports.text import one_line, printable
from .selection import find_op
from .toml_file import Table, TomlFile

FORMAT = 1
ENTRIES = "finding"
_NUMBERS = ("error", "worst", "plain")
_MEASURED = ("id", "about", "cause", "symptom", "only_with", *_NUMBERS)
_KEYS = (*_MEASURED, "case", "reason", "link", "versions")
_HEAD = f"""\
# Known findings, for `layerdiff run --known`. `layerdiff accept` adds to this file and keeps your comments.
# An entry needs id, case and reason. You may add a link, and versions such as ">=2.6, <2.14".
format = {FORMAT}
"""


def read(path: Path) -> list[Entry]:
    return entries(toml_file.read(path))


def opened(path: Path) -> TomlFile:
    """The file, or a new one that is not yet saved."""
    return toml_file.read(path) if os.path.lexists(path) else TomlFile(path, tomlkit.parse(_HEAD))


def entries(file: TomlFile) -> list[Entry]:
    top = file.table()
    if (version := top.get("format", int)) not in (None, FORMAT):
        raise top.error("format", f"is {version}, and this layerdiff reads format {FORMAT}: upgrade it.")
    if stray := next((key for key in top.entries if key.lower() in _KEYS), None):
        raise top.error(stray, f"belongs to an entry. Head each with [[{ENTRIES}]].")
    top.only(("format", ENTRIES))
    return [_entry(table.only(_KEYS)) for table in top.tables(ENTRIES)]


def save(file: TomlFile, changed: Mapping[int, tuple[Entry, str]], added: Sequence[tuple[Entry, str]]) -> None:
    """Each entry comes with a label. Of those `changed`, by position, only what is measured is rewritten."""
    name = next((key for key in file.document if key.lower() == ENTRIES), ENTRIES)
    tables: Any = file.document.get(name)
    for position, (entry, about) in changed.items():
        _rewrite(tables[position], _fields(entry, about))
    if isinstance(tables, tomlkit.items.Array):  # written as a list of inline tables, which no header may follow
        tables.extend(_fields(entry, about) for entry, about in added)
        added = ()
    # Added as text, so that a comment at the file's end stays where it is.
    text = file.document.as_string()
    text += "\n" * (not text.endswith("\n") and bool(text))
    text += "".join(f"\n[[{name}]]\n{tomlkit.dumps(_fields(entry, about))}" for entry, about in added)
    _write(file.path, replace(file, document=tomlkit.parse(text)).as_saved())


def _entry(table: Table) -> Entry:
    identity, case = table.require("id", str).strip().lower(), "".join(table.require("case", str).split())
    if not re.fullmatch(r"[0-9a-f]{12}", identity):
        raise table.error(
            "id", f"is {identity[:40]!r}. Give a finding's 12 hex digits in full: there are no wildcards."
        )
    try:
        decoded = ids.decode(case)
        op = find_op(decoded.op)
    except (ids.CaseIdError, UsageError) as error:
        raise table.error("case", f"cannot be used: {error}") from None
    cause, symptom, corner, link, _ = (
        (table.get(key, str) or "").strip() for key in ("cause", "symptom", "only_with", "link", "about")
    )
    cause = cause.lower().replace("nan", "NaN")
    symptom = next((name for name in NUMERIC if name.lower() == symptom.lower()), symptom)
    measure = Measure(symptom, corner.lower(), *(_number(table, key) for key in _NUMBERS))
    if measure.worst is None and measure.plain is not None:
        measure = replace(measure, worst=measure.error)
    reason, versions = table.require("reason", str), tuple(_versions(table))
    return Entry(identity, case, op.name, op.dtype(decoded), reason, cause, measure, link, versions)


def _number(table: Table, key: str) -> float | None:
    whole = next((value for name, value in table.entries.items() if name.lower() == key and type(value) is int), None)
    value = table.get(key, float) if whole is None else float(min(whole, 10**300))
    if value is not None and not 0 <= value < math.inf:
        raise table.error(key, f"is {value}. Give a finite number that is not negative, or leave the key out.")
    return value


def _versions(table: Table) -> Iterator[tuple[str, str]]:
    """Such as ">=2.6, <2.14", "flax <0.13" or { jax = "<0.11", flax = "<0.13" }."""
    if any(name.lower() == "versions" and isinstance(value, dict) for name, value in table.entries.items()):
        inner = table.table("versions")
        text = ",".join(f"{name} {inner.typed(name, value, str)}" for name, value in inner.entries.items())
    else:
        text = table.get("versions", str) or ""
    name = ""
    for part in filter(str.strip, text.split(",")):
        named = re.match(r"\s*([A-Za-z][\w.-]*)?\s*", part)
        assert named
        name, allowed = (named[1] or name).lower(), part[named.end() :].strip()
        allowed = f"=={allowed}" if allowed[:1].isdigit() else allowed
        try:
            if len(SpecifierSet(allowed)) != 1:
                raise InvalidSpecifier
        except InvalidSpecifier:
            problem = f'is {text[:80]!r}. Write a range as pip does, such as ">=2.6, <2.14" or "flax <0.13".'
            raise table.error("versions", problem) from None
        yield name, allowed


def _fields(entry: Entry, about: str) -> dict[str, str | float]:
    fields = {"id": entry.id, "about": about, "reason": entry.reason, "cause": entry.cause, **vars(entry.measure)}
    if fields["worst"] == fields["error"]:
        del fields["worst"]
    fields["case"] = entry.case
    said = {key: value for key, value in fields.items() if value not in (None, "") or key == "reason"}
    return {key: printable(value) if isinstance(value, str) else value for key, value in said.items()}


def _rewrite(table: MutableMapping[str, Any], fields: Mapping[str, str | float]) -> None:
    spelt = {key.lower(): key for key in table}
    for key in _MEASURED:
        if key in fields:
            table[spelt.get(key, key)] = fields[key]
        elif key in spelt:
            del table[spelt[key]]


def _write(path: Path, content: bytes) -> None:
    """All or nothing, through a link if it is one, and with the permissions that the file had."""
    real = Path(os.path.realpath(path))
    partial = real.with_name(f".{real.name}.{os.getpid()}.partial")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        if real.exists():
            real.open("ab").close()  # a file that is read-only must stay as it is
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, partial)
        partial.replace(real)
    except OSError as error:
        raise UsageError(f"cannot write {one_line(str(path))}: {error.strerror}. It is as it was.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
