"""What `layerdiff list` shows. Each list gives rows for JSON, and lines for people."""

from __future__ import annotations

import itertools
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, TypeAlias

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.builtin import KERNEL_SETS
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, left_out_of, routes, unbound_apis
from layerdiff.adapters.discovery.routes import LeftOut
from layerdiff.cases.declare.catalogue import Op
from layerdiff.errors import UsageError
from layerdiff.reports.model.run import TargetRecord
from layerdiff.targets import plugins
from layerdiff.targets.choice import has_own_packages, install_command, interpreter_of
from layerdiff.targets.config import Config
from layerdiff.targets.conventions import convention_text, conventions_of
from layerdiff.targets.names import parse_target
from layerdiff.targets.workers import worker_class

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
    bound = {adapter.name: routes(adapter.name, "") for adapter in adapters}
    gaps = [(name, gap) for name in bound for gap in unbound_apis(name)]
    rows: Rows = []
    table, reasons, omitted = [["op", "family", *bound]], {}, dict[LeftOut, None]()
    omissions = {name: left_out_of(name) for name in bound}
    for op in chosen:
        rows.append(
            {"op": op.name, "family": op.family, "adapters": [name for name in bound if op.name in bound[name]]}
        )
        unbound = {name: f"{gap.api}: {gap.reason}" for name, gap in gaps if gap.op == op.name}
        if unbound:
            rows[-1]["unbound"] = unbound
        reasons.update(dict.fromkeys(f"  {op.name}  {reason}" for reason in unbound.values()))
        if own := [mark for name in bound for mark in omissions[name] if _bears_on(mark, bound[name].get(op.name, ()))]:
            rows[-1]["left_out"] = [asdict(mark) for mark in dict.fromkeys(own)]
            omitted |= dict.fromkeys(own)
        marks = (len(apis.get(op.name, ())) or ("*" if name in unbound else "-") for name, apis in bound.items())
        table.append([op.name, op.family, *map(str, marks)])
    table.append([f"{len(rows)} ops", "", *(str(sum(name in row["adapters"] for row in rows)) for name in bound)])
    key = "An op's cell counts the apis that are bound. -: the framework does not have the op."
    lines = [*_columns(table), "", key, *(["*: it has, but there is no binding:", *reasons] if reasons else [])]
    return rows, [*lines, *_left_out(omitted)]


def _bears_on(mark: LeftOut, apis: Iterable[str]) -> bool:
    return any(mark.covers(api.partition("(")[0]) for api in apis)


def _left_out(marks: Iterable[LeftOut]) -> Iterator[str]:
    by_apis = itertools.groupby(sorted(marks, key=lambda mark: mark.apis), lambda mark: mark.apis)
    for number, (apis, own) in enumerate(by_apis):
        if not number:
            yield from ("", "Parameters that no case draws, where an api has them:")
        yield f"  {', '.join(apis)}"
        yield from (f"    {', '.join(mark.parameters)}: {mark.reason}" for mark in own)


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
    program = interpreter_of(record) or (sys.executable if adapter.language == "python" else adapter.language)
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
        "install": worker_class(adapter).setup_command(interpreter_of(record), record.env) or install,
    }


def conventions(chosen: Sequence[Op], adapters: Sequence[Adapter]) -> Listing:
    rows: Rows = []
    lines = ["Ours are torch's where torch.nn.functional has the op. Options go by our names."]
    for op in chosen:
        rows += (found := conventions_of(op, adapters))
        if table := [[f"  {row['api']}", words] for row in found if (words := convention_text(row))]:
            lines += ["", op.name, *_columns(table)]
    return rows, lines


def _columns(table: Iterable[Sequence[str]]) -> list[str]:
    """Never wrapped, so that a line can be searched for and a command copied."""
    table = list(table)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]


def lists(config: Config | None = None) -> dict[str, Callable[[Sequence[Op], Sequence[Adapter]], Listing]]:
    return {"ops": ops, "targets": partial(targets, config=config), "conventions": conventions}
