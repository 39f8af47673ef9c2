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
from .adapters.chain import JOIN
from .adapters.process import TIMEOUT, StartError, Worker
from .adapters.registry import ADAPTERS, KERNEL_SETS, USUAL, Adapter, installed, routes
from .errors import UsageError, unknown
from .reports.run import TargetRecord
from .subject import Run, Subject, Twin, compiles_slowly

ALIASES = {"pytorch": "torch", "tf": "tensorflow"}
DEVICES = ("cpu", "cuda", "mps")
MODES = ("eager", "compiled")
COMPILER_TIMEOUT = 600  # seconds for a call that may run a C++ compiler on a busy machine


@dataclass(frozen=True)
class Target:
    record: TargetRecord
    worker: Worker
    baselines: tuple[tuple[str, TargetRecord, Worker], ...] = ()  # by what sets them apart. They start when needed.

    def subjects(self, op: str) -> list[Subject]:
        adapter, run = ADAPTERS[self.record.adapter], self.worker.observe
        twins = tuple(twin(cause, record, worker.observe) for cause, record, worker in self.baselines)
        return [
            Subject(self.record, api, partial(plugins.observe, adapter, run) if adapter.plugin else run, twins)
            for api in apis(adapter.name, op)
        ]


def apis(adapter: str, op: str) -> tuple[str, ...]:
    """The routes to an op. A chain takes the first of each link."""
    links = [routes(adapter).get(name, ()) for name in op.split(JOIN)]
    return links[0] if len(links) == 1 else (JOIN.join(own[0] for own in links),) if all(links) else ()


def baselines(record: TargetRecord) -> dict[str, TargetRecord]:
    """The targets that are plainer in one respect."""
    name = record.name.partition(":")[0]
    plainer = {
        "mode": f"{name}:{record.device}:eager",
        "device": f"{name}:cpu:{record.mode}",
        "kernels": f"{record.adapter}:{record.device}:{record.mode}",
    }
    return {cause: other for cause, text in plainer.items() if (other := parse_target(text)).name != record.name}


def twin(cause: str, record: TargetRecord, run: Run) -> Twin:
    if cause != "mode":
        return Twin(cause, record, run)
    # Eager jax compiles each step of each shape. Its rules for dtypes act while it traces, as they do under jit.
    return Twin(cause, record, run, "refused" if ADAPTERS[record.adapter].engine == "jax" else "all")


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


def parse_target(text: str, what: str = "target") -> TargetRecord:
    """Whether the device is there is for the framework to say."""
    name, *parts = text.strip().lower().split(":")
    base, env = KERNEL_SETS.get(name, (name, {}))
    if ALIASES.get(base, base) not in ADAPTERS:
        raise unknown(what, name, [*ADAPTERS, *KERNEL_SETS])
    adapter = find_adapter(base)
    for part in parts:
        if part not in DEVICES + MODES:
            raise unknown("device or mode", part, DEVICES + MODES)
    devices, modes = [p for p in parts if p in DEVICES], [p for p in parts if p in MODES]
    if len(devices) > 1 or len(modes) > 1:
        raise UsageError(f"a target is ADAPTER[:DEVICE][:MODE], with one of each, not {text!r}")
    device, mode = (devices or adapter.devices)[0], (modes or adapter.modes)[0]
    if mode not in adapter.modes:
        raise UsageError(f"the {adapter.name} adapter has no mode {mode!r}; it has {', '.join(adapter.modes)}")
    if env and device != "cpu":
        raise UsageError(f"{name} is a set of CPU kernels, so its device is cpu")
    unusual = [part for part in (device, mode) if part not in (adapter.devices[0], adapter.modes[0])]
    return TargetRecord(":".join([name if env else adapter.name, *unusual]), adapter.name, device, mode, env=env)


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
    workers: dict[str, Worker] = {}

    def worker(record: TargetRecord) -> Worker:
        timeout = COMPILER_TIMEOUT if compiles_slowly(record) else TIMEOUT
        new = Worker(record.adapter, record.mode, record.device, env=record.env, timeout=timeout)
        return workers.setdefault(record.name, new)

    with ThreadPoolExecutor(len(records)) as pool:
        try:
            starts = [pool.submit(worker(record).start) for record in records]
            targets = []
            for record, start in zip(records, starts, strict=True):
                try:
                    greeting = start.result()
                except StartError as error:
                    problems.append(f"{record.name} did not start: {error}")
                    continue
                plainer = tuple((cause, other, worker(other)) for cause, other in baselines(record).items())
                known = replace(record, versions=greeting.versions, devices=greeting.devices)
                targets.append(Target(known, worker(record), plainer))
            yield targets
        finally:
            for one in workers.values():
                one.close()
