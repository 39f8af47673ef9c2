"""What `layerdiff list` shows. Each list gives rows for JSON, and lines for people."""

from __future__ import annotations

import math
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from . import plugins
from .adapters.flux.client import setup_command
from .adapters.registry import ADAPTERS, KERNEL_SETS, Adapter, find_route, installed, routes, unbound_apis
from .adapters.routes import Route
from .cases.catalogue import Op
from .config import Config
from .errors import UsageError
from .reference.definition import REQUIRED
from .reports.run import Convention, TargetRecord
from .subject import in_julia
from .target_names import parse_target
from .targets import has_own_packages, install_command

Rows: TypeAlias = list[dict[str, Any]]
Listing: TypeAlias = tuple[Rows, list[str]]


def chosen_adapters(names: Sequence[str], config: Config | None = None) -> tuple[list[Adapter], list[str]]:
    """Those of the named targets, or else all that can be used and why the others cannot."""
    asked = {parse_target(name, configured=config.targets if config else None).adapter for name in names}
    problems = {name: plugins.problem(adapter) for name, adapter in ADAPTERS.items() if name in asked or not asked}
    if asked and any(problems.values()):
        raise UsageError(next(filter(None, problems.values())))
    return [ADAPTERS[name] for name in problems if not problems[name]], list(filter(None, problems.values()))


def ops(chosen: Sequence[Op], adapters: Sequence[Adapter]) -> Listing:
    bound = {adapter.name: routes(adapter.name) for adapter in adapters}
    gaps = [(name, gap) for name in bound for gap in unbound_apis(name)]
    rows: Rows = []
    table, reasons = [["op", "family", *bound]], {}
    for op in chosen:
        rows.append(
            {"op": op.name, "family": op.family, "adapters": [name for name in bound if op.name in bound[name]]}
        )
        unbound = {name: f"{gap.api}: {gap.reason}" for name, gap in gaps if gap.op == op.name}
        if unbound:
            rows[-1]["unbound"] = unbound
        reasons.update(dict.fromkeys(f"  {op.name}  {reason}" for reason in unbound.values()))
        marks = (len(apis.get(op.name, ())) or ("*" if name in unbound else "-") for name, apis in bound.items())
        table.append([op.name, op.family, *map(str, marks)])
    table.append([f"{len(rows)} ops", "", *(str(sum(name in row["adapters"] for row in rows)) for name in bound)])
    key = "An op's cell counts the apis that are bound. -: the framework does not have the op."
    return rows, [*_columns(table), "", key, *(["*: it has, but there is no binding:", *reasons] if reasons else [])]


def targets(chosen: Sequence[Op], adapters: Sequence[Adapter], config: Config | None = None) -> Listing:
    configured = config.targets if config else {}
    named = [(adapter.name, adapter, device) for adapter in adapters for device in adapter.devices]
    named += [(name, ADAPTERS[base], "cpu") for name, (base, _) in KERNEL_SETS.items() if ADAPTERS[base] in adapters]
    texts = [f"{name}:{device}:{mode}" for name, adapter, device in named for mode in adapter.modes]
    texts += [name for name, record in configured.items() if ADAPTERS[record.adapter] in adapters]
    records = {record.name: record for record in (parse_target(text, configured=configured) for text in texts)}
    rows = [_target(record) for record in records.values()]
    names = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    shown = [row | {"installed": "yes" if row["installed"] else "no"} for row in rows]
    notes = ["A run finds out whether a device is there. If not, it lists those that are."]
    if config and configured:
        notes.append(f"From {config.path}: {', '.join(configured)}. Each may be followed by :DEVICE or :MODE.")
    if any(map(has_own_packages, records.values())):
        notes.append("For a target with packages of its own, installed means only that its interpreter is there.")
    return rows, [*_columns([names, *([row[name] for name in names] for row in shown)]), "", *notes]


def _target(record: TargetRecord) -> dict[str, Any]:
    adapter, own = ADAPTERS[record.adapter], has_own_packages(record)
    program = (record.julia or "julia") if in_julia(record) else (record.python or sys.executable)
    there = bool(shutil.which(program)) if own else installed(adapter)
    install = "" if there or own else install_command([adapter])
    return {
        "target": record.name,
        "adapter": record.adapter,
        "device": record.device,
        "mode": record.mode,
        "installed": there,
        "python": record.python,
        "julia": record.julia,
        "install": setup_command(record.julia, record.env) if in_julia(record) else install,
    }


def conventions(chosen: Sequence[Op], adapters: Sequence[Adapter]) -> Listing:
    """From the bindings' marks. A test holds their defaults to the frameworks' own signatures."""
    bound = {adapter.name: routes(adapter.name) for adapter in adapters}
    rows: Rows = []
    lines = ["Ours are torch's where torch.nn.functional has the op. Options go by our names."]
    for op in chosen:
        by_api: dict[str, dict[str, Any]] = {}
        for name, apis in bound.items():
            for api in apis.get(op.name, ()):
                by_api.setdefault(api, _convention(op, find_route(name, op.name, api)))["adapters"].append(name)
        found = [row for row in by_api.values() if row["defaults"] or row["note"] or row["limits"]]
        rows += found
        if table := [[f"  {row['api']}", words] for row in found if (words := _in_words(row))]:
            lines += ["", op.name, *_columns(table)]
    return rows, lines


def stored_conventions(chosen: Sequence[Op], records: Sequence[TargetRecord]) -> tuple[Convention, ...]:
    """Those of a run, whose report must do without the bindings."""
    rows, _ = conventions(chosen, [ADAPTERS[name] for name in dict.fromkeys(record.adapter for record in records)])
    return tuple(
        Convention(row["op"], row["api"], adapter, tuple(_defaults(row)), row["note"], tuple(row["limits"]))
        for row in rows
        for adapter in row["adapters"]
    )


def _convention(op: Op, route: Route) -> dict[str, Any]:
    ours = op.definition.options
    defaults = {
        name: {"ours": _plain(ours.get(name)), "theirs": _plain(value)} for name, value in route.defaults.items()
    }
    where = {"op": op.name, "api": route.api, "adapters": []}
    return {**where, "defaults": defaults, "note": _note(route), "limits": list(dict.fromkeys(route.limits))}


def _note(route: Route) -> str:
    returns = {"float32": "the result is float32", "int32": "for integers, the result is rounded"}.get(route.returns)
    precision = route.precision and f"float64 is computed in {route.precision}"
    trade = route.trade and f"it trades digits for speed by {route.trade[0]}, unlike {route.trade[1]}"
    return "; ".join(filter(None, [route.note, returns, precision, trade]))


def _in_words(row: dict[str, Any]) -> str:
    return "; ".join(filter(None, [*_defaults(row), row["note"]]))


def _defaults(row: dict[str, Any]) -> list[str]:
    return [f"{name} = {both['theirs']} (ours: {both['ours']})" for name, both in row["defaults"].items()]


def _plain(value: Any) -> Any:
    if value is REQUIRED:
        return "required"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _columns(table: Iterable[Sequence[str]]) -> list[str]:
    """Never wrapped, so that a line can be searched for and a command copied."""
    table = list(table)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]


def lists(config: Config | None = None) -> dict[str, Callable[[Sequence[Op], Sequence[Adapter]], Listing]]:
    return {"ops": ops, "targets": partial(targets, config=config), "conventions": conventions}
