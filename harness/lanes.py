"""Stations side by side on this machine, for a run with fewer targets than cores. One judge can use only one core."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from . import interrupts
from .adapters.process import Closed
from .reports.journal import Entry
from .station import Ready, Setup, Task
from .subject import in_julia
from .venue import Local

MOST = 4  # each has its own copy of every framework in memory
LAST_WORDS = 10.0  # seconds for a lane to hand in what it has found


def count(setup: Setup, threads: int, places: int) -> int:
    """Only a budget gains enough to pay for more imports. A second Julia would compile everything again."""
    if not setup.rounds or any(in_julia(record) or record.device != "cpu" for record in setup.records):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores // len(setup.records), threads, places, MOST), 1)


class Lanes:
    """The first is in this process. An op and dtype keep to one, which remembers what they have found and compiled."""

    def __init__(self, setup: Setup, threads: int, lanes: int) -> None:
        self._setup, self._threads, self._count = setup, threads, lanes
        self._here, self._others = Local(setup, threads), list[_Lane]()
        self._turns: dict[tuple[str, str], int] = {}

    def start(self) -> Ready:
        self._others = [_Lane(self._setup, self._threads) for _ in range(self._count - 1)]
        return self._here.start()

    def capacity(self) -> int:
        return self._threads

    def submit(self, task: Task) -> Future[Entry]:
        turn = self._turns.setdefault((task.op, task.job["dtype"]), len(self._turns)) % self._count
        return self._others[turn - 1].submit(task) if turn else self._here.submit(task)

    def close(self) -> None:
        for lane in self._others:
            lane.tell(None)
        self._here.close()
        for lane in self._others:
            lane.wait()


class _Lane:
    def __init__(self, setup: Setup, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, setup, threads))
        self._process.start()
        theirs.close()
        self._flying: dict[int, Future[Entry]] = {}
        self._numbers, self._lock, self._ended = itertools.count(), threading.Lock(), False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def submit(self, task: Task) -> Future[Entry]:
        number, future = next(self._numbers), Future[Entry]()
        with self._lock:
            self._flying[number] = future
        self.tell((number, task))
        if self._ended:
            self._abandon()
        return future

    def tell(self, message: tuple[int, Task] | None) -> None:
        with suppress(OSError):  # the reader will find it gone
            self._pipe.send(message)

    def wait(self) -> None:
        self._process.join(LAST_WORDS)
        self._process.kill()
        self._process.join()
        self._reader.join()

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, outcome = self._pipe.recv()
                with self._lock:
                    future = self._flying.pop(number)
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self._ended = True
        self._abandon()

    def _abandon(self) -> None:
        with self._lock:
            while self._flying:
                self._flying.popitem()[1].set_exception(RuntimeError("the process that judged it has ended"))


def _serve(pipe: Connection, setup: Setup, threads: int) -> None:
    """Until it is told to end, or the run's process has died."""
    interrupts.ignore()  # the run decides when to end, so that it gets what was found
    venue, turn = Local(setup, threads), threading.Lock()

    def answer(number: int, future: Future[Entry]) -> None:
        error = future.exception()
        if error and not isinstance(error, Closed):  # not every exception can cross
            error = RuntimeError(f"{type(error).__name__}: {error}")
        with turn, suppress(OSError):
            pipe.send((number, error or future.result()))

    venue.warm_up()
    with suppress(EOFError, OSError):
        for number, task in iter(pipe.recv, None):
            venue.submit(task).add_done_callback(partial(answer, number))
    venue.close()
