"""Targets: `ADAPTER[:DEVICE][:MODE]`, and their workers."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from . import plugins
from .adapters.process import StartError, Worker
from .adapters.registry import ADAPTERS, USUAL, Adapter, installed, routes
from .errors import UsageError, unknown
from .reports.run import TargetRecord
from .subject import Subject

ALIASES = {"pytorch": "torch", "tf": "tensorflow"}
DEVICES = ("cpu", "cuda", "mps")
MODES = ("eager", "compiled")


@dataclass(frozen=True)
class Target:
    record: TargetRecord
    worker: Worker

    def subjects(self, op: str) -> list[Subject]:
        adapter, run = ADAPTERS[self.record.adapter], self.worker.observe
        return [
            Subject(self.record, api, partial(plugins.observe, adapter, run) if adapter.plugin else run)
            for api in routes(adapter.name).get(op, ())
        ]


def find_adapter(name: str, what: str = "target") -> Adapter:
    key = name.strip().lower()
    if (key := ALIASES.get(key, key)) not in ADAPTERS:
        raise unknown(what, name, ADAPTERS)
    return ADAPTERS[key]


def install_command(adapters: Iterable[Adapter]) -> str:
    packages = [package for adapter in adapters for package in adapter.requirements]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


def require_installed(adapter: Adapter) -> None:
    if not installed(adapter):
        raise UsageError(f"{adapter.name} is not installed. Install it with:\n  {install_command([adapter])}")


def parse_target(text: str) -> TargetRecord:
    name, *parts = text.strip().lower().split(":")
    adapter = find_adapter(name)
    for part in parts:
        if part not in DEVICES + MODES:
            raise unknown("device or mode", part, DEVICES + MODES)
    devices, modes = [p for p in parts if p in DEVICES], [p for p in parts if p in MODES]
    if len(devices) > 1 or len(modes) > 1:
        raise UsageError(f"a target is ADAPTER[:DEVICE][:MODE], with one of each, not {text!r}")
    device, mode = (devices or adapter.devices)[0], (modes or adapter.modes)[0]
    for what, value, offered in (("device", device, adapter.devices), ("mode", mode, adapter.modes)):
        if value not in offered:
            raise UsageError(f"the {adapter.name} adapter has no {what} {value!r}; it has {', '.join(offered)}")
    unusual = [part for part in (device, mode) if part not in (adapter.devices[0], adapter.modes[0])]
    return TargetRecord(":".join([adapter.name, *unusual]), adapter.name, device, mode)


def select_targets(names: Sequence[str]) -> list[TargetRecord]:
    """The named targets, or else those of the usual three that are installed."""
    if not names:
        names = [adapter.name for adapter in USUAL if installed(adapter)]
    if not names:
        commands = "\n".join(f"  {install_command([adapter])}" for adapter in USUAL)
        raise UsageError(f"no framework is installed. Install at least one:\n{commands}")
    records = {record.name: record for record in map(parse_target, names)}
    for record in records.values():
        if problem := plugins.problem(ADAPTERS[record.adapter]):
            raise UsageError(problem)
        require_installed(ADAPTERS[record.adapter])
    return list(records.values())


@contextmanager
def started(records: Sequence[TargetRecord], problems: list[str]) -> Iterator[list[Target]]:
    """The targets that start. Those that do not are added to `problems`. No process outlives the block."""
    workers = [Worker(record.adapter, record.mode) for record in records]
    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            starts = [pool.submit(worker.start) for worker in workers]
            targets = []
            for record, worker, start in zip(records, workers, starts, strict=True):
                try:
                    targets.append(Target(replace(record, versions=start.result().versions), worker))
                except StartError as error:
                    problems.append(f"{record.name} did not start: {error}")
            yield targets
        finally:
            for worker in workers:
                worker.close()
