"""Where a run's jobs are done."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from layerdiff.reports.store.journal import JobRecord

from .station import Ready, Setup, Station, Task


class JobExecutor(Protocol):
    stations: int  # that each keep to their own ops and dtypes, or 0 if a job may go anywhere

    def start(self, patience: float | None = None) -> Ready:
        """Start the targets, on this machine within so many seconds. Raises Missing if there is nowhere to."""

    def capacity(self) -> int:
        """How many jobs should be in flight. Raises Missing if no more can be done."""

    def has_room(self, place: tuple[str, str]) -> bool:
        """Whether a job of this op and dtype would start at once, if there is capacity."""

    def submit(self, task: Task) -> Future[JobRecord]: ...

    def close(self) -> None:
        """End the targets. The jobs in flight then give what they have found, if they can be reached."""


class LocalExecutor:
    """The targets do their work in processes of their own, so threads are enough to keep them all busy."""

    stations = 1

    def __init__(self, setup: Setup, threads: int) -> None:
        self._station, self._threads, self._pool = Station(setup), threads, ThreadPoolExecutor(threads)

    def start(self, patience: float | None = None) -> Ready:
        return self._station.start(patience)

    def capacity(self) -> int:
        return self._threads

    def has_room(self, place: tuple[str, str]) -> bool:
        return True

    def submit(self, task: Task) -> Future[JobRecord]:
        return self._pool.submit(self._station.work, task)

    def close(self) -> None:
        self._station.close()
        self._pool.shutdown()
