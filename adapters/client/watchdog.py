"""Keeps a worker's process within its time and memory, and from outliving this one."""

from __future__ import annotations

import fcntl
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..call import Status

_LINUX = sys.platform == "linux"
_TICK = 0.1  # seconds
VMSTAT = Path("/proc/vmstat")


class Resident(NamedTuple):
    """Bytes in RAM. Address space would be no measure: frameworks reserve terabytes of it."""

    now: int = 0
    peak: int = 0


class Breach(NamedTuple):
    status: Status
    reason: str


class Watchdog:
    """It calls `kill`, which also ends a blocked read or write, when an exchange passes a limit."""

    def __init__(self, pid: int, memory: int, kill: Callable[[], None]) -> None:
        self.resident = Resident()
        self._pid, self._memory, self._kill = pid, memory, kill
        self._timeout, self._deadline = 0.0, math.inf
        self._breach: Breach | None = None
        self._lock, self._ended = threading.Lock(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def begin(self, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout

    def finish(self, measure: bool = True) -> Breach | None:
        """End an exchange, and say which limit it passed."""
        with self._lock:
            self._deadline = math.inf
            if measure:
                self._measure()
            return self._breach

    def close(self) -> None:
        self._ended.set()

    def _watch(self) -> None:
        while not self._ended.wait(_TICK):
            with self._lock:
                if math.isinf(self._deadline):
                    continue
                self._measure()
                if time.monotonic() > self._deadline:
                    self._breach = self._breach or Breach("hung", f"no answer within {self._timeout:g} s")
                if self._breach:
                    self._kill()

    def _measure(self) -> None:
        self.resident = _resident(self._pid)
        if self.resident.peak > self._memory:
            reason = f"the worker passed its memory limit of {self._memory / 2**20:,.0f} MiB"
            self._breach = self._breach or Breach("crashed", reason)


def _resident(pid: int) -> Resident:
    with suppress(psutil.Error, OSError):
        now = psutil.Process(pid).memory_info().rss
        # psutil has no peak, without which a limit would depend on when a tick falls.
        peak = re.findall(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes()) if _LINUX else []
        return Resident(now, max([now, *(int(size) * 1024 for size in peak)]))
    return Resident()  # it has died


def oom_kills() -> int:
    """How many processes Linux has killed for want of memory. It tells them only SIGKILL."""
    with suppress(OSError):
        return sum(map(int, re.findall(rb"^oom_kill (\d+)", VMSTAT.read_bytes(), re.MULTILINE)))
    return 0


def tie(reader: int, group: int) -> None:
    """Have Linux kill a process group, which holds `reader`, when the other end of that pipe closes.

    A worker also watches its parent from a thread, but that never runs while a stuck kernel holds the GIL.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(reader, fcntl.F_SETOWN, -group)
            fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
