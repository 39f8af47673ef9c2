"""Which targets a command takes, whether they are installed, and which apis they have."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Sequence

from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.builtin import USUAL
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, routes
from layerdiff.errors import UsageError
from layerdiff.reports.model.run import TargetRecord

from . import plugins
from .config import Config
from .names import parse_target


def apis(adapter: str, op: str) -> tuple[str, ...]:
    """The routes to an op. A chain takes the first of each link."""
    links = [routes(adapter).get(name, ()) for name in op.split(JOIN)]
    return links[0] if len(links) == 1 else (JOIN.join(own[0] for own in links),) if all(links) else ()


def install_command(adapters: Iterable[Adapter], python: str = "", *more: str) -> str:
    packages = [package for adapter in adapters for package in adapter.requirements]
    return shlex.join([python or sys.executable, "-m", "pip", "install", *packages, *more])


def require_installed(adapter: Adapter) -> None:
    if not installed(adapter):
        raise UsageError(f"{adapter.name} is not installed. Install it with:\n  {install_command([adapter])}")


def select_targets(names: Sequence[str], config: Config | None = None, here: bool = True) -> list[TargetRecord]:
    """The named targets, or else those of the usual three that are installed. Unless `here`, they run elsewhere."""
    config = config or Config()
    if not names:
        names = [usual.name for usual in USUAL if usual.name in config.targets or installed(usual)]
    if not names:
        commands = "".join(f"\n  {install_command([adapter])}" for adapter in USUAL)
        own = f"\nOr choose with --target from {', '.join(config.targets)}." if config.targets else ""
        raise UsageError(f"no framework is installed. Install at least one:{commands}{own}")
    parsed = (parse_target(name, configured=config.targets, hint=config.hint) for name in names)
    records = {record.name: record for record in parsed}
    for record in records.values():
        if problem := plugins.problem(ADAPTERS[record.adapter]):
            raise UsageError(problem)
        if here and not has_own_packages(record):
            require_installed(ADAPTERS[record.adapter])
    return list(records.values())


def has_own_packages(record: TargetRecord) -> bool:
    """Whether only starting it can show that its framework is there."""
    return bool(record.python) or "PYTHONPATH" in record.env or ADAPTERS[record.adapter].language != "python"


def interpreter_of(record: TargetRecord) -> str:
    """The one that its configuration names, if any."""
    return record.python or record.julia
