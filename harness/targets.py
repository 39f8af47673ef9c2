"""The targets of a run, and their workers."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from . import plugins
from .adapters.chain import JOIN
from .adapters.flux.client import JuliaWorker
from .adapters.process import TIMEOUT, Limits, StartError, Worker
from .adapters.registry import ADAPTERS, USUAL, Adapter, installed, routes
from .config import Config
from .errors import UsageError
from .reports.run import TargetRecord
from .subject import Run, Subject, Twin, compiles_slowly, in_julia
from .target_names import baselines, parse_target

COMPILER_TIMEOUT = 600  # seconds for a call that may run a C++ compiler on a busy machine
# Through these, this interpreter's packages would reach another. Python takes an empty one for unset.
_ISOLATED = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONUSERBASE"), "")


@dataclass(frozen=True)
class Target:
    record: TargetRecord
    worker: Worker
    baselines: tuple[tuple[str, TargetRecord, Worker], ...] = ()  # by what sets them apart. They start when needed.
    broken: frozenset[str] = frozenset()  # packages that cannot be imported, whose apis get no cases

    def subjects(self, op: str) -> list[Subject]:
        adapter, run = ADAPTERS[self.record.adapter], self.worker.observe
        twins = tuple(twin(cause, record, worker.observe) for cause, record, worker in self.baselines)
        if adapter.plugin:
            return [
                Subject(self.record, api, partial(plugins.observe, adapter, run), twins)
                for api in apis(adapter.name, op)
            ]
        # Julia's time goes into compiling, which sending many calls at once would not shorten.
        ahead, together = (
            (None, None) if in_julia(self.record) else (self.worker.observe_ahead, self.worker.observe_all)
        )
        return [
            Subject(self.record, api, run, twins, run_ahead=ahead, run_all=together)
            for api in apis(adapter.name, op)
            if self.broken.isdisjoint(link.partition(".")[0] for link in api.split(JOIN))
        ]


def apis(adapter: str, op: str) -> tuple[str, ...]:
    """The routes to an op. A chain takes the first of each link."""
    links = [routes(adapter).get(name, ()) for name in op.split(JOIN)]
    return links[0] if len(links) == 1 else (JOIN.join(own[0] for own in links),) if all(links) else ()


def twin(cause: str, record: TargetRecord, run: Run) -> Twin:
    if cause != "mode":
        return Twin(cause, record, run)
    # Eager jax compiles each step of each shape. Its rules for dtypes act while it traces, as they do under jit.
    return Twin(cause, record, run, "refused" if ADAPTERS[record.adapter].engine == "jax" else "all")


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
    return bool(record.python) or "PYTHONPATH" in record.env or in_julia(record)


def _why_not_started(record: TargetRecord, error: StartError) -> str:
    """A traceback from another interpreter, put as what to do about it."""
    adapter, text = ADAPTERS[record.adapter], str(error)
    absent = re.search(r"No module named '(\w+)'\)?$", text)
    if record.python and absent and absent[1] in ("numpy", *(name.partition(".")[0] for name in adapter.modules)):
        command = install_command([adapter], record.python, "numpy")
        return f"{record.python} has no {absent[1]}. Install it with:\n  {command}"
    if record.python and re.search(r"^SyntaxError", text, re.MULTILINE):
        return f"{text}\nA target needs Python 3.10 or later."
    return text


@contextmanager
def started(
    records: Sequence[TargetRecord], problems: list[str], limits: Limits | None = None
) -> Iterator[list[Target]]:
    """The targets that start. Those that do not are added to `problems`. No process outlives the block."""
    workers: dict[str, Worker] = {}
    seconds, memory = (limits.timeout, limits.memory) if limits else (None, None)

    def worker(record: TargetRecord) -> Worker:
        timeout = seconds or (COMPILER_TIMEOUT if compiles_slowly(record) else TIMEOUT)
        env = {**_ISOLATED, **record.env} if record.python else record.env
        kind, program = (JuliaWorker, record.julia) if in_julia(record) else (Worker, record.python)
        new = kind(record.adapter, record.mode, record.device, python=program, env=env, timeout=timeout, memory=memory)
        return workers.setdefault(record.name, new)

    with ThreadPoolExecutor(len(records)) as pool:
        try:
            starts = [pool.submit(worker(record).start) for record in records]
            targets = []
            for record, start in zip(records, starts, strict=True):
                try:
                    greeting = start.result()
                except StartError as error:
                    problems.append(f"{record.name} did not start: {_why_not_started(record, error)}")
                    continue
                plainer = tuple((cause, other, worker(other)) for cause, other in baselines(record).items())
                known = replace(
                    record, versions=greeting.versions, devices=greeting.devices, switches=greeting.switches
                )
                problems += [
                    f"On {record.name}, none of {package}'s functions was tested, since {reason}. "
                    "Install a release of it that fits, or remove it."
                    for package, reason in greeting.broken.items()
                ]
                targets.append(Target(known, worker(record), plainer, frozenset(greeting.broken)))
            yield targets
        finally:
            for one in workers.values():
                one.close()
