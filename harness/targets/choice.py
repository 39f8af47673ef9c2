"""Which targets a command takes, whether they are installed, and which apis they have."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence

from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.builtin import USUAL
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, installed, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.chain_wiring import is_graph
from layerdiff.errors import UsageError
from layerdiff.reports.model.run import TargetRecord

from . import plugins
from .config import Config
from .names import parse_target


def apis(adapter: str, op: str, device: str = "") -> tuple[str, ...]:
    """The routes to an op, on this kind of device or on any.

    A chain takes the first of each link, and the first that rules out no case. A graph takes only the latter,
    since its links must take the shapes of its pattern. Links that are exported form chains of their own.
    """
    names, known, exports = op.split(JOIN), routes(adapter, device), ADAPTERS[adapter].exports
    if len(names) == 1:
        return known.get(op, ())
    kinds = ({n: [api for api in known.get(n, ()) if exports(api) is kind] for n in names} for kind in (False, True))
    return tuple(api for own in kinds if all(own.values()) for api in _joined(adapter, names, own))


def _joined(adapter: str, names: Sequence[str], known: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    first = JOIN.join(known[name][0] for name in names)
    widest = JOIN.join(_widest(adapter, name, known[name]) for name in names)
    return (widest,) if first == widest or is_graph(OPS[name] for name in names) else (first, widest)


def _widest(adapter: str, op: str, own: Sequence[str]) -> str:
    """Another api than the first may be a special one, so it must rule out no case at all."""
    return next((api for api in own if not find_route(adapter, op, api).limits), own[0])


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
