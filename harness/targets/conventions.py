"""How each api differs from the reference's definition of its op, from the marks of the bindings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route
from layerdiff.adapters.discovery.routes import Route
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.dtypes import INTEGER, SINGLE
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.run import ApiConvention, TargetRecord

from .choice import apis


def conventions_of(op: Op, adapters: Sequence[Adapter]) -> list[dict[str, Any]]:
    """A row for each api that differs. A test holds the bindings' defaults to the frameworks' own signatures."""
    by_api: dict[str, dict[str, Any]] = {}
    for name in (adapter.name for adapter in adapters):
        for api in apis(name, op.name) if not op.links else ():
            by_api.setdefault(api, _convention(op, find_route(name, op.name, api)))["adapters"].append(name)
    return [row for row in by_api.values() if row["defaults"] or row["note"] or row["limits"]]


def stored_conventions(chosen: Sequence[Op], records: Sequence[TargetRecord]) -> tuple[ApiConvention, ...]:
    """Those of a run, whose report must do without the bindings."""
    adapters = [ADAPTERS[name] for name in dict.fromkeys(record.adapter for record in records)]
    return tuple(
        ApiConvention(row["op"], row["api"], adapter, tuple(_defaults(row)), row["note"], tuple(row["limits"]))
        for op in chosen
        for row in conventions_of(op, adapters)
        for adapter in row["adapters"]
    )


def convention_text(row: dict[str, Any]) -> str:
    return "; ".join(filter(None, [*_defaults(row), row["note"]]))


def _convention(op: Op, route: Route) -> dict[str, Any]:
    ours = op.definition.options
    defaults = {
        name: {"ours": _plain(ours.get(name)), "theirs": _plain(value)} for name, value in route.defaults.items()
    }
    where = {"op": op.name, "api": route.api, "adapters": []}
    return {**where, "defaults": defaults, "note": _note(route), "limits": list(dict.fromkeys(route.limits))}


def _note(route: Route) -> str:
    returns = {SINGLE.name: "the result is float32", INTEGER: "for integers, the result is rounded"}.get(route.returns)
    precision = route.precision and f"float64 is computed in {route.precision}"
    trade = route.trade and f"it trades digits for speed by {route.trade[0]}, unlike {route.trade[1]}"
    return "; ".join(filter(None, [route.note, returns, precision, trade]))


def _defaults(row: dict[str, Any]) -> list[str]:
    return [f"{name} = {both['theirs']} (ours: {both['ours']})" for name, both in row["defaults"].items()]


def _plain(value: Any) -> Any:
    if value is REQUIRED:
        return "required"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
