"""Read the known-findings file."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.chain import JOIN
from layerdiff.cases.model import ids
from layerdiff.cases.model.dtypes import INTEGER, PRECISIONS
from layerdiff.errors import UsageError, suggestion
from layerdiff.parsing import toml_file
from layerdiff.parsing.selection import find_op
from layerdiff.parsing.toml_file import Table, TomlFile
from layerdiff.reports.model.causes import Cause, cause_named
from layerdiff.reports.model.measure import NUMERIC, Measure

from .entry import KnownEntry
from .marking import Source
from .passed import KnownPasses, TargetApi

FORMAT = 1
ENTRIES, PASSED = "finding", "passed"
_NUMBERS = ("error", "worst", "plain")
MEASURED = ("id", "about", "cause", "symptom", "only_with", *_NUMBERS)
_KEYS = (*MEASURED, "case", "reason", "link", "versions")
_HEAD = f"""\
# Known findings, for `layerdiff run --known`. `layerdiff accept` adds to this file and keeps your comments.
# An entry needs id, case and reason. You may add a link, and versions such as ">=2.6, <2.14".
# The cases under [[passed]] agreed when a run was accepted. Each later run replays them.
format = {FORMAT}
"""


def read(path: Path) -> Source:
    return source(toml_file.read(path))


def opened(path: Path) -> TomlFile:
    """The file, or a new one that is not yet saved."""
    return toml_file.read(path) if os.path.lexists(path) else TomlFile(path, _HEAD)


def source(file: TomlFile) -> Source:
    top = file.table()
    if (version := top.get("format", int)) not in (None, FORMAT):
        raise top.error("format", f"is {version}, and this layerdiff reads format {FORMAT}: upgrade it.")
    if stray := next((key for key in top.entries if key.lower() in _KEYS), None):
        raise top.error(stray, f"belongs to an entry. Head each with [[{ENTRIES}]].")
    top.only(("format", ENTRIES, PASSED))
    entries = tuple(_entry(table.only(_KEYS)) for table in top.tables(ENTRIES))
    kept = tuple(one for table in top.tables(PASSED) for one in _passed(table.only(("on", "cases"))))
    return Source("known", file.path.name, entries, kept=kept)


def _entry(table: Table) -> KnownEntry:
    identity, text = table.require("id", str).strip().lower(), table.require("case", str)
    if not re.fullmatch(r"[0-9a-f]{12}", identity):
        raise table.error(
            "id", f"is {identity[:40]!r}. Give a finding's 12 hex digits in full: there are no wildcards."
        )
    case, op, dtype = _case(table, "case", text)
    symptom, corner, link, _ = (
        (table.get(key, str) or "").strip() for key in ("symptom", "only_with", "link", "about")
    )
    symptom = next((name for name in NUMERIC if name.lower() == symptom.lower()), symptom)
    measure = Measure(symptom, corner.lower(), *(_number(table, key) for key in _NUMBERS))
    if measure.worst is None and measure.plain is not None:
        measure = replace(measure, worst=measure.error)
    reason, versions = table.require("reason", str), tuple(_versions(table))
    return KnownEntry(identity, case, op, dtype, reason, _cause(table), measure, link, versions)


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


def _passed(table: Table) -> list[KnownPasses]:
    functions = tuple(_function(one.only(("target", "api", "versions", "env"))) for one in table.tables("on"))
    if not functions:
        raise table.error("on", "is missing. Without it, nothing says where these cases passed.")
    groups = defaultdict(list)
    for number, text in enumerate(table.require("cases", list), 1):
        case, op, dtype = _case(table, f"cases[{number}]", table.typed(f"cases[{number}]", text, str))
        groups[op, dtype].append(case)
    return [KnownPasses(op, dtype, tuple(cases), functions) for (op, dtype), cases in groups.items()]


def _function(table: Table) -> TargetApi:
    env = table.table("env")
    settings = tuple(sorted((name, env.typed(name, value, str)) for name, value in env.entries.items()))
    return TargetApi(
        table.require("target", str).strip(), table.require("api", str).strip(), tuple(_versions(table)), settings
    )


def _case(table: Table, key: str, text: str) -> tuple[str, str, str]:
    """Its id, op and dtype."""
    case = "".join(text.split())
    try:
        decoded = ids.decode(case)
        if decoded.op not in OPS and JOIN not in decoded.op:  # a check's own reference, which only that check knows
            floats = (spec.dtype for spec in decoded.tensors.values() if spec.dtype in PRECISIONS)
            return case, decoded.op, next(floats, INTEGER)
        op = find_op(decoded.op)
    except (ids.CaseIdError, UsageError) as error:
        raise table.error(key, f"cannot be used: {error}") from None
    return case, op.name, op.dtype(decoded)


def _cause(table: Table) -> str:
    given = " ".join((table.get("cause", str) or "").split())
    if given and not cause_named(given):
        raise table.error("cause", f"is {given[:60]!r}, which is no cause; {suggestion(given, map(str, Cause))}")
    return str(cause_named(given) or "")
