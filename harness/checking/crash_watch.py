"""Names the case on which a kernel crashed or hangs.

A process that is killed, or whose GIL is held, can say nothing. So a second one hears of each call, and speaks for it.
That one runs this file as a script, and the pytest plugin imports it too, so it needs only the standard library.
"""

from __future__ import annotations

import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PATIENCE = 20.0  # seconds in one call, after which its case is named
_BEGUN, _ENDED = "+", "-"

terminal = 2  # the file descriptor that the user sees. pytest's plugin sets one that its capture leaves alone.


class Sentinel:
    def __init__(self, name: str, patience: float) -> None:
        """`name` is the function's."""
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        self._name = f"{name} ({test})" if test else name
        command = [sys.executable, "-S", "-P", __file__, self._name, str(patience), str(os.getpid())]
        # In a session of its own, it outlives a signal to the whole process group.
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, start_new_session=True
        )

    @contextmanager
    def watching(self, replay: str) -> Iterator[None]:
        """Around a call of the function. `replay` is the one line that makes the call again."""
        self._send(_BEGUN + replay)
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):  # Ctrl-C, or a test's timeout
                error.add_note(notice := _notice(f"{self._name} was interrupted", replay))
                if isinstance(error, KeyboardInterrupt | SystemExit):  # whose notes are not always shown
                    _say(terminal, notice)
            raise
        finally:
            self._send(_ENDED)

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        rest = memoryview(f"{line}\n".encode())
        with suppress(BrokenPipeError):  # the check is worth finishing without it
            while rest:
                rest = rest[self._process.stdin.write(rest) :]


def _notice(event: str, replay: str) -> str:
    return f"layerdiff: {event}. To replay the case:\n  {replay}"


def _say(descriptor: int, notice: str) -> None:
    with open(descriptor, "w", errors="backslashreplace", closefd=False) as stream:
        stream.write(f"\n{notice}\n")


def _read(lines: queue.SimpleQueue[str]) -> None:
    with open(0, encoding="utf-8", closefd=False) as stream:
        for line in stream:
            if line.endswith("\n"):  # or the writer died within it
                lines.put(line[:-1])
    lines.put("")


def _keep_watch(name: str, patience: float, parent: int) -> None:
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(lines,), daemon=True).start()
    replay, running, due = "", False, None
    while True:
        try:
            line = lines.get(timeout=0.25)
        except queue.Empty:
            if os.name == "posix" and os.getppid() != parent:  # a fork of it may still hold the pipe open
                break
            if due and time.monotonic() > due:
                _say(1, _notice(f"{name} has been in one call for {patience:g} s, and may hang", replay))
                due = None
            continue
        if not line:
            break
        running = line.startswith(_BEGUN)
        replay, due = (line[1:], time.monotonic() + patience) if running else (replay, None)
    if replay:  # damage to memory may show only after the call that did it
        _say(1, _notice(f"the process died {'in' if running else 'after'} a call of {name}", replay))


if __name__ == "__main__":
    _keep_watch(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
