"""One process of a worker, from its start to its death, with its pipes and its log."""

from __future__ import annotations

import fcntl
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..call import Call, Calls, Mishap, Status
from ..failure import OUT_OF_MEMORY, UNUSABLE
from ..worker.messages import Message, ProtocolError, encoded, receive, send
from .template import Fork, Template
from .watchdog import Watchdog, oom_kills, tie

_LOG_TAIL, _LOG_READ = 2000, 30_000
_FRAME = re.compile(r"^ *@ +0x.*\n?", re.MULTILINE)  # of a native stack, which follows the reason and crowds it out
_YOUTH = 120  # seconds in which a process may grow more: its late imports would come again in a new one


class Lost(Exception):
    """The process gave no answer, and is gone."""

    def __init__(
        self,
        status: Status,
        reason: str,
        log: str = "",
        *,
        too_large: bool = False,
        from_outside: bool = False,
        mishap: Mishap = "",
    ) -> None:
        self.status, self.reason, self.log = status, reason, log
        self.too_large, self.from_outside, self.mishap = too_large, from_outside, mishap


class ChildProcess:
    """Only `kill` may be called from a second thread."""

    def __init__(
        self, command: list[str], env: Mapping[str, str], memory: int, growth: float, template: Template | None = None
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        reader, self._lifeline = os.pipe()
        try:
            # In a session of its own, the terminal's Ctrl-C does not reach it, and its children die with it.
            forked = template and template.fork(self._log, reader)
            self._popen: Fork | subprocess.Popen[bytes] = forked or subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=env,
                start_new_session=True,
                pass_fds=[reader],
            )
            tie(reader, self._popen.pid)
        except OSError:
            self._log.close()
            os.close(self._lifeline)
            raise
        finally:
            os.close(reader)
        self.pid = self._popen.pid
        self._posted, self._log_start = 0, 0  # calls that have been sent ahead, and how long the log was then
        self._watchdog = Watchdog(self.pid, memory, self.kill)
        self._memory, self._growth, self._born = memory, growth, time.monotonic()
        self._fresh, self._room = memory, 0.0  # until it has said hello
        self._oom_kills = oom_kills()

    @property
    def grown(self) -> bool:
        """XLA keeps a megabyte or so of each program that it has ever compiled."""
        young = time.monotonic() < self._born + _YOUTH
        return self._watchdog.resident.now > self._fresh + self._room * (2.5 if young else 1)

    def post(self, calls: Sequence[Call]) -> int:
        """Send as many as fit in the pipe, and say how many. With more, each end could wait for the other to read."""
        assert self._popen.stdin is not None
        room, messages = _capacity(self._popen.stdin.fileno()), []
        for call in calls:
            if (room := room - len(message := encoded(call))) < 0:
                break
            messages.append(message)
        self._posted, self._log_start = len(messages), os.fstat(self._log.fileno()).st_size
        with suppress(BrokenPipeError):  # the wait for the first answer will tell
            self._popen.stdin.write(b"".join(messages))
            self._popen.stdin.flush()
        return self._posted

    def exchange(self, call: Call | Calls | None, timeout: float) -> Message:
        """Send the call, unless there is none or it has been posted, and wait for a message."""
        assert self._popen.stdin is not None
        assert self._popen.stdout is not None
        message, reason = None, ""
        self._watchdog.begin(timeout)
        try:
            if self._posted:
                self._posted -= 1
            elif call is not None:
                self._log_start = os.fstat(self._log.fileno()).st_size
                send(self._popen.stdin, call)
            message = receive(self._popen.stdout)
        except (EOFError, BrokenPipeError):
            pass
        except ProtocolError as error:
            reason = f"the worker's answer cannot be read: {error}"
        finally:
            breach = self._watchdog.finish(measure=not self._posted)
        if message is not None and breach is None:
            if call is None:
                self._fresh = self._watchdog.resident.now
                self._room = self._growth * (self._memory - self._fresh)
            return message
        self.kill()
        status = self._popen.wait()
        if breach is None:
            sent = -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
            log = self._log_since(self._log_start)
            mishap = "" if reason else self._mishap(status, log)
            raise Lost("crashed", reason or _ending(status), log, from_outside=sent, mishap=mishap)
        if breach.status == "crashed":  # without the log, which depends on when it was caught
            raise Lost(breach.status, breach.reason, too_large=True)
        raise Lost(breach.status, breach.reason, self._log_since(self._log_start))

    def kill(self) -> None:
        if self._popen.returncode is None:  # once it is reaped, the pid may be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def release(self) -> None:
        self.kill()
        self._popen.wait()
        self._watchdog.close()
        os.close(self._lifeline)
        for stream in (self._popen.stdin, self._popen.stdout, self._log):
            if stream is not None:
                with suppress(BrokenPipeError):
                    stream.close()

    def _mishap(self, returncode: int, log: str) -> Mishap:
        """Of a process that has died. An allocator's warning before a segmentation fault excuses nothing."""
        if UNUSABLE.search(log):
            return "unusable device"
        killed = returncode == -signal.SIGKILL and oom_kills() > self._oom_kills
        gave_up = returncode in (1, -signal.SIGABRT) and OUT_OF_MEMORY.search("\n".join(log.splitlines()[-3:]))
        return "out of memory" if killed or gave_up else ""

    def _log_since(self, start: int) -> str:
        start = max(start, os.fstat(self._log.fileno()).st_size - _LOG_READ)
        text = os.pread(self._log.fileno(), _LOG_READ, start).decode(errors="replace")
        return _FRAME.sub("", text)[-_LOG_TAIL:].strip()


def _capacity(pipe: int) -> int:
    """Bytes that an empty pipe surely takes."""
    return fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) // 2 if sys.platform == "linux" else 8192


def _ending(returncode: int) -> str:
    if returncode >= 0:
        return f"the worker exited with status {returncode}"
    names = {known.value: known.name for known in signal.Signals}
    return f"the worker died of {names.get(-returncode, f'signal {-returncode}')}"
