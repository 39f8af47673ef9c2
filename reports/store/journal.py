"""journal.jsonl: a run's results as they come, one JSON object on each line. It is deleted when the run is finished.

A line is `{"format": 1, "opening": ...}`, of which the last counts, or `{"entry": ...}`. One without its newline was
torn by a kill or a full disk, and does not count.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import portalocker

from layerdiff.reports.analysis.combine import combined
from layerdiff.reports.model.exhibit import Exhibit
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Passed, Recheck, Run, Tally, Tried
from layerdiff.reports.model.serialize import DamagedError, decode, encode

from .errors import NewerFormatError

FORMAT = 1


@dataclass(frozen=True)
class Opening:
    run: Run  # what was asked and, once they have started, the targets' versions. It has no results.
    started: tuple[str, ...] = ()  # the targets that did
    known: str = ""  # the paths of --known and --baseline
    baseline: str = ""
    digest: str = ""  # of what those held


@dataclass(frozen=True)
class JobRecord:
    """What one job showed."""

    op: str
    dtype: str
    seed: int  # the job's own, which tells the rounds of a budget apart
    tallies: tuple[Tally, ...]
    findings: tuple[Finding, ...]
    rechecks: tuple[Recheck, ...] = ()
    series: str = ""  # an entry includes, and so replaces, the earlier ones of its op, dtype and series
    finished: bool = True  # False if the job has to be done again
    glance: bool = False
    seconds: float = 0.0  # that the run had taken
    exhibits: tuple[Exhibit, ...] = ()
    cut: bool = False  # whether the budget ended first
    tried: tuple[Tried, ...] = ()
    passed: tuple[Passed, ...] = ()
    notes: tuple[str, ...] = ()  # for the run
    targets: tuple[str, ...] = ()  # those that took it, if not all. The others' earlier results stay.
    unexplained: tuple[str, ...] = ()  # those of them whose failures wait for a later entry
    busy: Mapping[str, float] = field(default_factory=dict)  # each worker's seconds, since an entry last gave them


class Done(NamedTuple):
    glance: bool
    cut: bool


@dataclass
class Contents:
    opening: Opening | None = None
    entries: dict[tuple[str, str, str], JobRecord] = field(default_factory=dict)
    # Finished jobs, by op, dtype and seed: the targets that have done each, and how it went.
    done: dict[tuple[str, str, int], dict[str, Done]] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    seconds: float = 0.0
    size: int = 0  # bytes, of whole lines

    def add(self, record: Opening | JobRecord) -> None:
        if isinstance(record, Opening):
            self.opening = record
            return
        key = record.op, record.dtype, record.series
        self.entries[key] = _updated(self.entries[key], record) if record.targets and key in self.entries else record
        self.notes |= dict.fromkeys(record.notes)
        self.seconds = max(self.seconds, record.seconds)
        if record.finished:
            everyone = self.opening.started if self.opening else ()
            own = dict.fromkeys(record.targets or everyone, Done(record.glance, record.cut))
            self.done.setdefault((record.op, record.dtype, record.seed), {}).update(own)

    def done_by(self, target: str) -> list[tuple[str, str, Done]]:
        """The op and dtype of each job that it has finished."""
        return [(op, dtype, by[target]) for (op, dtype, _), by in self.done.items() if target in by]

    def run(self) -> Run:
        """As far as it has come."""
        if self.opening is None:
            raise DamagedError("it is empty, since the run was killed as it began")
        run = self.opening.run
        run = replace(run, seconds=self.seconds, interrupted=True, notes=(*run.notes, *self.notes))
        return combined(run, list(self.entries.values()))


def _updated(earlier: JobRecord, record: JobRecord) -> JobRecord:
    parts: dict[str, Any] = {
        name: (*(one for one in getattr(earlier, name) if one.target not in record.targets), *getattr(record, name))
        for name in ("tallies", "findings", "rechecks", "exhibits", "tried", "passed")
    }
    waiting = (*(name for name in earlier.unexplained if name not in record.targets), *record.unexplained)
    return replace(record, unexplained=waiting, **parts)


def read(path: Path) -> Contents:
    with path.open("rb") as lines:
        return _parsed(lines)


class Journal:
    """Open for writing, by one process at a time. The lock dies with that process, however it ends."""

    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError while another has it."""
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(self._descriptor)
            with open(self._descriptor, "rb", closefd=False) as lines:
                self.contents = _parsed(lines)
        except BaseException:
            self.close()
            raise

    def append(self, record: Opening | JobRecord) -> None:
        """It is on the disk when this returns. After an OSError it is still in `contents`."""
        self.contents.add(record)
        document = (
            {"format": FORMAT, "opening": encode(record)} if isinstance(record, Opening) else {"entry": encode(record)}
        )
        line = json.dumps(document, allow_nan=False).encode() + b"\n"
        start, written = self.contents.size, 0
        os.ftruncate(self._descriptor, start)  # drops a torn line
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], start + written)
        os.fsync(self._descriptor)
        self.contents.size += written

    def delete(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def close(self) -> None:
        os.close(self._descriptor)


def _lock(descriptor: int) -> None:
    try:
        portalocker.lock(descriptor, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        raise BlockingIOError from None
    except portalocker.LockException:  # some network file systems have no locks, which should not forbid a run
        return
    if not os.fstat(descriptor).st_nlink:  # its run finished just now
        raise BlockingIOError


def _parsed(lines: Iterable[bytes]) -> Contents:
    contents = Contents()
    for number, line in enumerate(lines, 1):
        if line.endswith(b"\n"):
            contents.add(_record(line, f"line {number}"))
            contents.size += len(line)
            if contents.opening is None:
                raise DamagedError("its first line is missing")
    return contents


def _record(line: bytes, where: str) -> Any:
    try:
        document = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{where} is not valid JSON") from error
    if not isinstance(document, dict):
        raise DamagedError(f"{where} is not an object")
    if "entry" in document and "format" not in document:
        return decode(JobRecord, document["entry"], f"{where}: entry")
    if type(version := document.get("format")) is not int or version < 1:
        raise DamagedError(f'{where} has no valid "format" number')
    if version > FORMAT:
        raise NewerFormatError(f"it has format {version}, and this release reads up to format {FORMAT}")
    return decode(Opening, document.get("opening"), f"{where}: opening")
