"""Read the values that several kinds of table in the known file have."""

from __future__ import annotations

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.chain import JOIN
from layerdiff.cases.model import ids
from layerdiff.cases.model.dtypes import INTEGER, PRECISIONS
from layerdiff.errors import UsageError, suggestion
from layerdiff.parsing.selection import find_op
from layerdiff.parsing.toml_file import Table
from layerdiff.reports.model.causes import Cause, cause_named
from layerdiff.reports.model.measure import NUMERIC, Measure

from .entry import Ranges
from .passed import KnownPasses, TargetApi

_ERRORS = ("error", "worst", "plain")
MEASURED = ("cause", "symptom", "only_with", *_ERRORS)
FUNCTION = ("target", "api", "versions", "env")


def text(table: Table, key: str) -> str:
    return (table.get(key, str) or "").strip()


def texts(table: Table, key: str) -> tuple[str, ...]:
    """One string, or a list of them."""
    value = table.raw(key)
    listed = value if isinstance(value, list) else [] if value is None else [value]
    return tuple(table.typed(key, one, str).strip() for one in listed)


def identity(table: Table, of: str) -> str:
    found = table.require("id", str).strip().lower()
    if not re.fullmatch(r"[0-9a-f]{12}", found):
        raise table.error("id", f"is {found[:40]!r}. Give a {of}'s 12 hex digits in full: there are no wildcards.")
    return found


def number(table: Table, key: str) -> float | None:
    whole = table.raw(key)
    value = float(max(min(whole, 10**300), -(10**300))) if type(whole) is int else table.get(key, float)
    if value is not None and not math.isfinite(value):
        raise table.error(key, f"is {value}. Give a finite number, or leave the key out.")
    return value


def measure(table: Table) -> Measure:
    errors = {key: number(table, key) for key in _ERRORS}
    if negative := next((key for key, value in errors.items() if value and value < 0), None):
        raise table.error(negative, f"is {errors[negative]}. Give a finite number that is not negative.")
    found = Measure(symptom(text(table, "symptom")), text(table, "only_with").lower(), *errors.values())
    return replace(found, worst=found.error) if found.worst is None and found.plain is not None else found


def symptom(given: str) -> str:
    return next((name for name in NUMERIC if name.lower() == given.lower()), given)


def cause(table: Table) -> str:
    given = " ".join(text(table, "cause").split())
    if given and not cause_named(given):
        raise table.error("cause", f"is {given[:60]!r}, which is no cause; {suggestion(given, map(str, Cause))}")
    return str(cause_named(given) or "")


def versions(table: Table) -> Ranges:
    return tuple(_ranges(table))


def versions_text(ranges: Ranges) -> str:
    return ", ".join(" ".join(one).strip() for one in ranges)


def _ranges(table: Table) -> Iterator[tuple[str, str]]:
    """Such as ">=2.6, <2.14", "flax <0.13" or { jax = "<0.11", flax = "<0.13" }."""
    if isinstance(table.raw("versions"), dict):
        inner = table.table("versions")
        given = ",".join(f"{name} {inner.typed(name, value, str)}" for name, value in inner.entries.items())
    else:
        given = text(table, "versions")
    name = ""
    for part in filter(str.strip, given.split(",")):
        named = re.match(r"\s*([A-Za-z][\w.-]*)?\s*", part)
        assert named
        name, allowed = (named[1] or name).lower(), part[named.end() :].strip()
        allowed = f"=={allowed}" if allowed[:1].isdigit() else allowed
        try:
            if len(SpecifierSet(allowed)) != 1:
                raise InvalidSpecifier
        except InvalidSpecifier:
            problem = f'is {given[:80]!r}. Write a range as pip does, such as ">=2.6, <2.14" or "flax <0.13".'
            raise table.error("versions", problem) from None
        yield name, allowed


def target(table: Table, key: str, given: str) -> str:
    if not re.fullmatch(r"[^:\s]+:[^:\s]+:[^:\s]+", given := given.strip().lower()):
        raise table.error(key, f'has {given[:60]!r}. Give the adapter, device and mode, as in "torch:cpu:eager".')
    return given


def function(table: Table) -> TargetApi:
    env = table.table("env")
    settings = tuple(sorted((name, env.typed(name, value, str)) for name, value in env.entries.items()))
    kind = target(table, "target", table.require("target", str))
    return TargetApi(kind, table.require("api", str).strip(), versions(table), settings)


def function_fields(own: TargetApi) -> dict[str, object]:
    return {"target": own.target, "api": own.api, "versions": versions_text(own.versions), "env": dict(own.env)}


def passes(table: Table, key: str, on: tuple[TargetApi, ...]) -> list[KnownPasses]:
    groups = defaultdict(list)
    for position, given in enumerate(table.get(key, list) or (), 1):
        found, op, dtype = case(table, f"{key}[{position}]", table.typed(f"{key}[{position}]", given, str))
        groups[op, dtype].append(found)
    return [KnownPasses(op, dtype, tuple(cases), on) for (op, dtype), cases in groups.items()]


def case(table: Table, key: str, given: str) -> tuple[str, str, str]:
    """Its id, op and dtype."""
    found = "".join(given.split())
    try:
        return found, *_op_and_dtype(found)
    except (ids.CaseIdError, UsageError) as error:
        raise table.error(key, f"cannot be used: {error}") from None


@functools.lru_cache(maxsize=2**16)  # `accept` reads its file several times
def _op_and_dtype(identity: str) -> tuple[str, str]:
    decoded = ids.decode(identity)
    if decoded.op not in OPS and JOIN not in decoded.op:  # a check's own reference, which only that check knows
        floats = (spec.dtype for spec in decoded.tensors.values() if spec.dtype in PRECISIONS)
        return decoded.op, next(floats, INTEGER)
    op = find_op(decoded.op)
    return op.name, op.dtype(decoded)
