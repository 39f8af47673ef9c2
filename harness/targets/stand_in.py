"""Start one of the user's own targets in the place of one that a stored run has recorded.

A stored run is data: it is only ever used to choose among the targets that the user has configured or installed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from layerdiff.adapters.switches import switches
from layerdiff.errors import UsageError
from layerdiff.reports.model.run import TargetRecord

from .choice import select_targets
from .config import Config
from .subject import Subject
from .workers import Target, started


def named_subjects(target: Target | None, record: TargetRecord, api: str, op: str) -> list[Subject]:
    """Under the name that the stored run has for it."""
    subjects = target.subjects(op) if target else []
    return [replace(one, target=replace(one.target, name=record.name)) for one in subjects if one.api == api]


@contextmanager
def stand_in(record: TargetRecord, config: Config) -> Iterator[Target | None]:
    """A target of the user's that runs the way this one did, with the same build, or the same versions if that is not
    known. Its namesake is tried first."""
    offered: list[TargetRecord] = []
    way = f"{record.device}:{record.mode}"
    names = [f"{name}:{way}" for name in (record.name.partition(":")[0], *config.targets, record.adapter)]
    for name in dict.fromkeys(names) if record.versions else ():
        with suppress(UsageError):
            offered += [one for one in select_targets([name], config) if one not in offered]
    # Targets that differ only in their environment, as two sets of kernels do, are not the same.
    for candidate in (one for one in offered if _way(one) == _way(record)):
        with started([candidate], [], builds=bool(record.build)) as targets:
            found = targets[0].record if targets else None
            if found and (found.build == record.build if record.build else found.versions == record.versions):
                yield targets[0]
                return
    yield None


def _way(record: TargetRecord) -> tuple[object, ...]:
    return record.adapter, record.device, record.mode, switches(record.env)
