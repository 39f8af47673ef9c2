"""Keeps a worker's process within its time and memory, and from outliving this one."""

from __future__ import annotations

import fcntl
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .call import Status

_LINUX = sys.platform == "linux"
_TICK = 0.1 if _LINUX else 0.5  # seconds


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
            if measure and _LINUX:  # where it is cheap, and shows a peak between two ticks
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
    with suppress(OSError, ValueError):
        if not _LINUX:
            now = int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True).stdout) * 1024
            return Resident(now, now)
        sizes = re.findall(rb"Vm(?:RSS|HWM):\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
        return Resident(min(map(int, sizes)) * 1024, max(map(int, sizes)) * 1024)
    return Resident()  # it has died


def tie(reader: int, group: int) -> None:
    """Have Linux kill a process group, which holds `reader`, when the other end of that pipe closes.

    A worker also watches its parent from a thread, but that never runs while a stuck kernel holds the GIL.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(reader, fcntl.F_SETOWN, -group)
            fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
