"""Read the known-findings file. Format 1 has only [[finding]] and [[passed]] tables, which format 2 allows too."""

from __future__ import annotations

import os
from pathlib import Path

from layerdiff.parsing import toml_file
from layerdiff.parsing.toml_file import Table, TomlFile

from . import defect_entry, fields
from .entry import KnownEntry
from .passed import KnownPasses
from .source import AcceptedBuild, Source

FORMAT = 2
DEFECTS, FINDINGS, BUILDS, PASSED = TABLES = "defect", "finding", "build", "passed"  # in the order of a file
KEYED = DEFECTS, PASSED  # by a defect's id, and by op
_FINDING_KEYS = ("id", "about", *fields.MEASURED, "case", "reason", "link", "versions")
_HEAD = f"""\
# Known defects, for `layerdiff run --known`. `layerdiff accept` adds to this file and keeps your comments.
# An entry covers what meets its trigger. Give it your own reason, a link, and versions such as ">=2.6, <2.14".
# The guards, and the cases under [passed], agreed when a run was accepted. Each later run replays them.
format = {FORMAT}
"""


def read(path: Path) -> Source:
    return source(toml_file.read(path))


def opened(path: Path) -> TomlFile:
    """The file, or a new one that is not yet saved."""
    return toml_file.read(path) if os.path.lexists(path) else TomlFile(path, _HEAD)


def source(file: TomlFile) -> Source:
    top = file.table()
    if (version := top.get("format", int)) is not None and not 1 <= version <= FORMAT:
        raise top.error("format", f"is {version}, and this layerdiff reads formats 1 and {FORMAT}: upgrade it.")
    if stray := next((key for key in top.entries if key.lower() in _FINDING_KEYS), None):
        raise top.error(stray, f"belongs to an entry. Head each with [[{FINDINGS}]] or [{DEFECTS}.ID].")
    top.only(("format", *TABLES))
    defects = [defect_entry.read(table) for table in tables(top, DEFECTS)]
    entries = (*(own.entry for own, _ in defects), *map(finding, top.tables(FINDINGS)))
    kept = [one for _, guards in defects for one in guards] + [one for t in tables(top, PASSED) for one in passed(t)]
    return Source("known", file.path.name, entries, kept=tuple(kept), builds=tuple(map(build, top.tables(BUILDS))))


def tables(top: Table, name: str) -> list[Table]:
    """Those of one kind. A defect's has its key as its id, and is left out if it covers nothing."""
    if name not in KEYED or (name == PASSED and isinstance(top.raw(name), list)):
        return top.tables(name)
    own = top.table(name)
    if name == PASSED:
        return [table for op in own.entries for table in own.tables(op)]
    entries = ((key, own.table(key)) for key in own.entries)
    return [defect_entry.identified(table, key) for key, table in entries if not defect_entry.is_remark(table)]


def finding(table: Table) -> KnownEntry:
    identity = fields.identity(table.only(_FINDING_KEYS), "finding")
    case, op, dtype = fields.case(table, "case", table.require("case", str))
    fields.text(table, "about")
    said = fields.cause(table), fields.measure(table), fields.text(table, "link"), fields.versions(table)
    return KnownEntry(identity, case, op, dtype, table.require("reason", str), *said)


def passed(table: Table) -> list[KnownPasses]:
    functions = tuple(fields.function(one.only(fields.FUNCTION)) for one in table.only(("on", "cases")).tables("on"))
    if not functions:
        raise table.error("on", "is missing. Without it, nothing says where these cases passed.")
    table.require("cases", list)
    return fields.passes(table, "cases", functions)


def build(table: Table) -> AcceptedBuild:
    target = fields.target(
        table.only(("target", "fingerprint", "about", "ops")), "target", table.require("target", str)
    )
    if not (fingerprint := table.require("fingerprint", str).strip().lower()):
        raise table.error("fingerprint", "is empty. Delete the table, and accept a run of that build.")
    return AcceptedBuild(target, fingerprint, fields.texts(table, "ops"))
