"""Stations side by side on this machine, for a run with fewer targets than cores. One process judges on one core."""

from __future__ import annotations

import multiprocessing
import os
import threading
import time
from collections.abc import Sequence, Sized
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing.connection import Connection

from layerdiff.deadline import Stopped
from layerdiff.reports.store.journal import JobRecord
from layerdiff.targets.subject import capabilities_of

from . import interrupts
from .executors import LocalExecutor
from .station import Ready, Setup, Station, Task

MOST = 4  # each has its own copy of every framework in memory
UNEVEN = 1.25  # how many times more ops and dtypes one station may have than another
LAST_WORDS = 10.0  # seconds for a process to hand in what it has found


def count(setup: Setup, threads: int, places: int) -> int:
    """Only a budget gains enough to pay for more imports."""
    if not setup.rounds or any(capabilities_of(one).costly_start or one.device != "cpu" for one in setup.records):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores // len(setup.records), threads, places, MOST), 1)


class ProcessExecutor:
    """The first station is in this process.

    An op and dtype keep to one station, which remembers what they have found and compiled. So each further process
    is a pool of its own.
    """

    def __init__(self, setup: Setup, threads: int, processes: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.stations, self._threads, self._here = processes, threads, LocalExecutor(setup, threads)
        # Nothing is sent. Its end tells the others that the run is over, or that this process has died.
        watched, self._alive = context.Pipe(duplex=False)
        self._pools = [ProcessPoolExecutor(1, context, _begin, (setup, watched)) for _ in range(processes - 1)]
        self._futures: list[list[Future[JobRecord]]] = [[] for _ in range(processes)]  # in flight, by station
        self._slots = [len(setup.records), *[1] * (processes - 1)]  # only the first has threads
        self._homes: dict[tuple[str, str], int] = {}
        self._kept: list[set[tuple[str, str]]] = [set() for _ in range(processes)]  # the same, by station

    def start(self, patience: float | None = None) -> Ready:
        for pool in self._pools:
            pool.submit(_start)
        return self._here.start(patience)

    def capacity(self) -> int:
        return self._threads

    def has_room(self, place: tuple[str, str]) -> bool:
        """In a queue, or beside others that need the same worker, an urgent job would wait for them."""
        return self._loads()[self._home(place)] < 1

    def submit(self, task: Task) -> Future[JobRecord]:
        place = task.op, task.job["dtype"]
        home = self._homes[place] = self._home(place)
        self._kept[home].add(place)
        try:
            future = self._pools[home - 1].submit(_work, task, time.monotonic()) if home else self._here.submit(task)
        except BrokenProcessPool:  # the job that it died in has said so
            future = self._here.submit(task)
        self._futures[home].append(future)
        return future

    def _home(self, place: tuple[str, str]) -> int:
        """A new one goes to an idle station, unless that would have too many of the later rounds."""
        if place in self._homes:
            return self._homes[place]
        counts, loads = self._per_slot(self._kept), self._loads()
        return min(range(self.stations), key=lambda one: (counts[one] > UNEVEN * min(counts), loads[one], counts[one]))

    def _loads(self) -> list[float]:
        self._futures = [[future for future in own if not future.done()] for own in self._futures]
        return self._per_slot(self._futures)

    def _per_slot(self, each: Sequence[Sized]) -> list[float]:
        return [len(own) / slots for own, slots in zip(each, self._slots, strict=True)]

    def close(self) -> None:
        self._alive.close()
        self._here.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)


# The rest runs in the further processes.

_station: Station


def _begin(setup: Setup, watched: Connection) -> None:
    global _station
    interrupts.ignore()  # the run decides when to end, so that it gets what was found
    _station = Station(setup)
    threading.Thread(target=_end_with, args=(watched,), daemon=True).start()


def _end_with(watched: Connection) -> None:
    watched.poll(None)
    _station.close()
    if parent := multiprocessing.parent_process():
        parent.join(LAST_WORDS)
    os._exit(1)  # a pool's process would otherwise wait for ever, once its parent has been killed


def _start() -> None:
    _station.start()


def _work(task: Task, sent: float) -> JobRecord:
    try:
        return _station.work(replace(task, seconds=task.seconds - (time.monotonic() - sent)))
    except Stopped:
        raise
    except Exception as error:  # not every exception can cross
        raise RuntimeError(f"{type(error).__name__}: {error}") from None
