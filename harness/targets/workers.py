"""The targets of a run, and their workers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from layerdiff import allowance
from layerdiff.adapters.call import Observation
from layerdiff.adapters.capabilities import Capabilities
from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.client.worker import TIMEOUT, Closed, Limits, StartError, Worker
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, load_named
from layerdiff.deadline import Stopped
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.run import TargetRecord

from . import plugins
from .choice import apis, install_command, interpreter_of
from .fingerprint import fingerprint, instruction_set, read_ahead
from .names import baselines
from .subject import Subject, capabilities_of, twin

Asked = TypeVar("Asked")
Answered = TypeVar("Answered", Observation, list[Observation])

COMPILER_TIMEOUT = 600  # seconds for a call that may run a C++ compiler on a busy machine
# Through these, this interpreter's packages would reach another. Python takes an empty one for unset.
_ISOLATED = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONUSERBASE"), "")


@dataclass(frozen=True)
class Target:
    record: TargetRecord
    worker: Worker
    capabilities: Capabilities
    baselines: tuple[tuple[Cause, TargetRecord, Worker], ...] = ()  # by what sets them apart. They start when needed.
    broken: frozenset[str] = frozenset()  # packages that cannot be imported, whose apis get no cases

    def subjects(self, op: str, *, back_ends: bool = True) -> list[Subject]:
        adapter, run = ADAPTERS[self.record.adapter], _stopping(self.worker.observe)
        twins = tuple(twin(cause, record, _stopping(worker.observe)) for cause, record, worker in self.baselines)
        subject = Subject(self.record, "", run, twins, declared=self.capabilities)
        if adapter.plugin:
            subject = replace(subject, run=partial(plugins.observe, adapter, run))
        elif self.capabilities.takes_batches:
            ahead, together = _stopping(self.worker.observe_ahead), _stopping(self.worker.observe_all)
            subject = replace(subject, run_ahead=ahead, run_all=together)
        return [
            replace(subject, declared=self._through(op, api)).at(api)
            for api in apis(adapter.name, op, self.record.device)
            if self.broken.isdisjoint(link.partition(".")[0] for link in api.split(JOIN))
            and (back_ends or JOIN in op or not find_route(adapter.name, op, api).back_end)
            and not (adapter.exports(api) and self._missing_to_export())
        ]

    def _through(self, op: str, api: str) -> Capabilities:
        """A route may do less than its target, or cost more."""
        own = self.capabilities
        if JOIN in op:
            return own
        route = find_route(self.record.adapter, op, api)
        if self.record.device in route.forward_only:
            own = replace(own, gradients=False, forward_mode=False, second_order=False)
        return replace(own, compiles="shapes") if route.compiles and own.compiles == "never" else own

    def _missing_to_export(self) -> list[str]:
        exporter = ADAPTERS[self.record.adapter].exporter
        return [name for name in exporter.needs if name not in self.record.versions] if exporter else []

    def notes(self) -> Iterator[str]:
        """What a run should say of it, beside its findings."""
        name = self.record.name
        if lacking := self.capabilities.lacking:
            yield f"Not tried on {name}, whose adapter does not offer them: {', '.join(lacking)}."
        if missing := " and ".join(name for name in self._missing_to_export() if name not in self.broken):
            yield f"Not tried on {name}: exported models. To try them, install {missing}."
        for worker in (self.worker, *(own for _, _, own in self.baselines)):
            for fluke in tuple(worker.flukes):
                yield f"On {name}, {fluke}. A new worker answered the same call, so this is no finding."
            for api in tuple(worker.starved):
                yield f"On {name}, the machine ran out of memory in calls of {api}. They count as unsupported."


def worker_class(adapter: Adapter) -> type[Worker]:
    kind: type[Worker] = load_named(adapter.worker) if adapter.worker else Worker
    return kind


def _stopping(observe: Callable[[Asked], Answered]) -> Callable[[Asked], Answered]:
    """A worker that has been closed ends the work, as a deadline does."""

    def observed(asked: Asked) -> Answered:
        try:
            answered = observe(asked)
        except Closed:
            raise Stopped from None
        allowance.charge(sum(seen.seconds for seen in (answered if isinstance(answered, list) else [answered])))
        return answered

    return observed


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
    records: Sequence[TargetRecord],
    problems: list[str],
    limits: Limits | None = None,
    *,
    builds: bool = True,
    patience: float | None = None,
) -> Iterator[list[Target]]:
    """The targets that start. Those that do not are added to `problems`. No process outlives the block.

    Without `builds`, their records get no fingerprint, which saves reading the frameworks' files. `patience` is the
    seconds of a budget that they may take to start.
    """
    workers: dict[str, Worker] = {}
    seconds, memory = (limits.timeout, limits.memory) if limits else (None, None)

    def worker(record: TargetRecord) -> Worker:
        timeout = seconds or (COMPILER_TIMEOUT if capabilities_of(record).compiles == "slowly" else TIMEOUT)
        env = {**_ISOLATED, **record.env} if record.python else record.env
        kind, program = worker_class(ADAPTERS[record.adapter]), interpreter_of(record)
        new = kind(record.adapter, record.mode, record.device, python=program, env=env, timeout=timeout, memory=memory)
        return workers.setdefault(record.name, new)

    with ThreadPoolExecutor(len(records)) as pool:
        try:
            starts = [pool.submit(worker(record).start) for record in records]
            targets = []
            if builds:
                read_ahead(records)
            late = wait(starts, patience).not_done if patience is not None else ()
            for record, start in zip(records, starts, strict=True):
                if start in late:
                    worker(record).close()
                    problems.append(f"{record.name} did not start within the budget. Raise it.")
                    continue
                try:
                    greeting = start.result()
                except StartError as error:
                    problems.append(f"{record.name} did not start: {_why_not_started(record, error)}")
                    continue
                plainer = tuple((cause, other, worker(other)) for cause, other in baselines(record).items())
                known = replace(
                    record,
                    versions=greeting.versions,
                    devices=greeting.devices,
                    switches=greeting.switches,
                    build=fingerprint(record, greeting, worker(record).environment()) if builds else "",
                    cpu=instruction_set(),
                )
                problems += [
                    f"On {record.name}, none of {package}'s functions was tested, since {reason}. "
                    "Install a release of it that fits, or remove it."
                    for package, reason in greeting.broken.items()
                ]
                capabilities = greeting.capabilities or capabilities_of(record)
                targets.append(Target(known, worker(record), capabilities, plainer, frozenset(greeting.broken)))
            yield targets
        finally:
            for one in workers.values():
                one.close()
