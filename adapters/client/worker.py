"""The client of a worker process. A crash or a hang becomes an observation, and the next call gets a new process.

So does a fault that leaves the process alive and its device unusable.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from ..call import Call, Calls, Greeting, Inference, Observation
from ..discovery.registry import ADAPTERS
from ..drivers.driver import one_stage_less
from ..drivers.mishaps import STARVED, with_mishap
from ..failure import scrub
from ..worker import cache_folder
from ..worker.messages import Message
from ..worker.series import UNLIKE
from .child_process import ChildProcess, Lost
from .template import Template

TIMEOUT = 60.0
START_TIMEOUT = 300.0  # a first import of TensorFlow, from a cold disk on a busy machine, takes minutes
MEMORY = {"cpu": 4 << 30, "cuda": 16 << 30, "mps": 16 << 30}  # bytes in RAM, where a GPU's libraries take gigabytes

_WORKER = Path(__file__).parent.parent / "worker" / "main.py"
_MESSAGE_TAIL = 300


@dataclass(frozen=True)
class Limits:
    """What the user allows each worker. None leaves the default."""

    timeout: float | None = None  # seconds for one call
    memory: int | None = None  # bytes


class StartError(Exception):
    """The worker did not start. The message ends with what it last wrote to stderr."""


class Closed(Exception):
    """The worker has been closed."""


class Worker:
    """One adapter in one mode on one kind of device, in a process of its own. Safe to share between threads."""

    growth = 0.1  # of the memory that a new process has to spare. One that has kept more is replaced.
    start_timeout = START_TIMEOUT

    def __init__(
        self,
        adapter: str,
        mode: str,
        device: str = "cpu",
        *,
        python: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
        memory: int | None = None,
    ) -> None:
        """`python` is its interpreter. `env` adds to ours. One call may take `timeout` seconds and `memory` bytes."""
        self.adapter, self.mode, self.device, self.env = adapter, mode, device, dict(env or {})
        self._command = self.command(python)
        self._timeout, self._memory = timeout, memory or MEMORY.get(device, MEMORY["cpu"])
        self._turn = threading.Lock()  # held for a whole exchange
        self._closed = False
        self._process: ChildProcess | None = None
        self._template: Template | None = None
        self._deaths = 0
        self.busy = 0.0  # seconds in which it has been starting or answering
        self._greeting = Greeting()
        self._deadly: set[tuple[str, str]] = set()  # apis on which a death has come again, and how
        self.flukes: list[str] = []  # the deaths that did not come again
        self.starved: dict[str, int] = {}  # by api, the fewest elements for which a new process lacked the memory

    def command(self, interpreter: str | None) -> list[str]:
        # Another package's adapter imports layerdiff, and must get the same classes as the worker.
        program = ["-P", "-m", "layerdiff.adapters.worker.main"] if ADAPTERS[self.adapter].plugin else [str(_WORKER)]
        return [interpreter or sys.executable, *program, self.adapter, self.mode, self.device, *self.env]

    def environment(self) -> dict[str, str]:
        usual = {
            cache_folder.VARIABLE: os.environ.get(cache_folder.VARIABLE) or platformdirs.user_cache_dir("layerdiff")
        }
        return {**os.environ, **usual, **self.env}

    @staticmethod
    def setup_command(interpreter: str = "", env: Mapping[str, str] | None = None) -> str:
        """What installs the framework, for a worker whose packages pip does not manage."""
        return ""

    def timeout(self, call: Call) -> float:
        """Seconds for a call that is about to be sent."""
        return self._timeout

    @property
    def pid(self) -> int | None:
        """The id of the process, while there is one."""
        process = self._process
        return None if process is None else process.pid

    def start(self) -> Greeting:
        """Start the process unless it runs already."""
        with self._turn:
            self._start()
            return self._greeting

    def observe(self, call: Call) -> Observation:
        """Run one call. Raises StartError if the process cannot be started, and Closed after `close`."""
        with self._turn:
            return self._located(call)

    def observe_ahead(self, calls: Sequence[Call]) -> list[Observation]:
        """Like `observe`, for the first few calls, without a wait between them. It stops after one that kills."""
        seen: list[Observation] = []
        while len(seen) < len(calls):
            with self._turn:
                process = self._fit_process()
                for call in calls[len(seen) : len(seen) + max(process.post(calls[len(seen) :]), 1)]:
                    seen.append(self._located(call))
                    if self._process is not process:
                        return seen
        return seen

    def observe_all(self, calls: Calls) -> Observation:
        """See `series.observed`. If the process dies, it is for single calls to find out why."""
        with self._turn:
            self._fit_process()
            try:
                seen = self._exchange(calls, self._timeout)
            except Lost:
                return UNLIKE
            assert isinstance(seen, Observation)
            if seen.mishap:
                self._release()
                return UNLIKE
        return seen

    def close(self) -> None:
        """Kill the process at once, for good. A call that is waiting in another thread raises Closed."""
        self._closed = True
        if process := self._process:
            process.kill()
        elif template := self._template:  # a start may be waiting for its imports
            template.kill()
        with self._turn:
            self._release()
            template, self._template = self._template, None
            if template:
                template.release()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _located(self, call: Call) -> Observation:
        """A dead process cannot say how far it came, so the earlier stages are run alone."""
        lost = self._observe(call)
        if lost.status not in ("crashed", "hung") or (call.stage == "forward" and not call.infer):
            return lost
        with suppress(StartError):  # the next call will say so; this one has a finding to report
            less = self._located(replace(call, infer=False) if call.infer else one_stage_less(call))
            if call.infer and less.status not in ("crashed", "hung"):
                return replace(less, inferences=(Inference("inference", lost.status, message=lost.message),))
            return (
                replace(less, status=lost.status, stage=call.stage, message=lost.message)
                if less.status == "ok"
                else less
            )
        return lost

    def _start(self) -> None:
        if self._closed:
            raise Closed
        if self._process is not None:
            return
        try:
            if self._deaths and not self._template and self._forks:  # one death is seldom the last
                self._template = Template(self._command, self.environment(), self.start_timeout)
            if self._closed:
                raise Closed
            self._process = ChildProcess(self._command, self.environment(), self._memory, self.growth, self._template)
        except OSError as error:
            raise StartError(f"cannot run {self._command[0]}: {error.strerror}") from error
        try:
            greeting = self._exchange(None, self.start_timeout)
        except Lost as lost:
            advice = " before its first call. Raise --memory." if lost.too_large else ""
            raise StartError(f"{lost.reason}{advice}\n{lost.log}".strip()) from None
        assert isinstance(greeting, Greeting)
        if greeting.problem:
            self._release()
            raise StartError(greeting.problem)
        self._greeting = greeting

    @property
    def _forks(self) -> bool:
        """A GPU's driver does not survive a fork, and a plug-in's imports may hold anything."""
        adapter = ADAPTERS[self.adapter]
        return sys.platform == "linux" and self.device == "cpu" and adapter.language == "python" and not adapter.plugin

    def _fit_process(self) -> ChildProcess:
        if self._process is not None and self._process.grown:
            self._release()
        self._start()
        assert self._process is not None
        return self._process

    def _observe(self, call: Call) -> Observation:
        """A death counts only if it comes again, since the system or an earlier call may have caused it."""
        first = self._attempt(call)
        if isinstance(first, Observation):
            return first
        if first.too_large or first.from_outside or first.mishap or (call.api, first.reason) not in self._deadly:
            if isinstance(second := self._attempt(call), Observation):
                if not (first.too_large or first.mishap == STARVED.mishap):  # which earlier calls left behind
                    self.flukes.append(f"{first.reason} during a call of {call.api}")
                return second
            if second.mishap == STARVED.mishap:
                self.starved[call.api] = min(_elements(call), self.starved.get(call.api, _elements(call)))
                return STARVED
            first = second
            self._deadly.add((call.api, first.reason))
        tail = scrub(first.log)[-_MESSAGE_TAIL:]
        return Observation(first.status, message=f"{first.reason}: {tail}" if tail else first.reason)

    def _attempt(self, call: Call) -> Observation | Lost:
        self._fit_process()
        try:
            observation = self._exchange(call, self.timeout(call))
        except Lost as lost:
            self._deaths += 1
            return lost
        assert isinstance(observation, Observation)
        seen = with_mishap(observation)  # a worker in another language has not looked for one
        # A new process has the memory that this one keeps, unless one has lacked it for a call of this size too.
        hopeless = seen.mishap == STARVED.mishap and _elements(call) >= self.starved.get(call.api, math.inf)
        if not seen.mishap or hopeless:
            return seen
        self._release()
        return Lost("crashed", seen.message, mishap=seen.mishap)

    def _exchange(self, call: Call | Calls | None, timeout: float) -> Message:
        assert self._process is not None
        began = time.monotonic()
        try:
            if self._closed:  # `close` may have come before there was a process to kill
                raise Closed
            return self._process.exchange(call, timeout)
        except BaseException as error:
            self._release()  # also after Ctrl-C: its late answer would be taken for the next call's
            if self._closed and isinstance(error, Lost):
                raise Closed from None
            raise
        finally:
            self.busy += time.monotonic() - began

    def _release(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.release()


def _elements(call: Call) -> int:
    return sum(x.values.size for x in call.tensors.values() if x)
