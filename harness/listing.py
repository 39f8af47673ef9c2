"""What `layerdiff list` shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from .adapters.registry import ADAPTERS, installed, routes
from .cases.catalogue import OPS
from .targets import install_command, parse_target

Rows: TypeAlias = list[dict[str, Any]]


def ops() -> Rows:
    bound = {name: routes(name) for name in ADAPTERS}
    return [
        {"op": op.name, "family": op.family, "adapters": [name for name in bound if op.name in bound[name]]}
        for op in OPS.values()
    ]


def targets() -> Rows:
    return [
        {
            "target": parse_target(f"{adapter.name}:{device}:{mode}").name,
            "adapter": adapter.name,
            "device": device,
            "mode": mode,
            "installed": installed(adapter),
            "install": "" if installed(adapter) else install_command([adapter]),
        }
        for adapter in ADAPTERS.values()
        for device in adapter.devices
        for mode in adapter.modes
    ]


LISTS: dict[str, Callable[[], Rows]] = {"ops": ops, "targets": targets}


def print_table(rows: Rows) -> None:
    """Plain columns that are never wrapped, so that a line can be searched for and a command copied."""
    names = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    lines = [names, *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)
