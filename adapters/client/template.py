"""The client of a template, whose forks replace a dead worker without importing its framework again."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

from ..worker.template import FLAG, NUMBER
from .watchdog import tie


@dataclass
class Fork:
    """As much of a `Popen` as a worker's process needs."""

    template: Template
    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]
    returncode: int | None = None

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = self.template.reap()
        return self.returncode


class Template:
    """It has one fork at a time. Only `kill` may be called from a second thread."""

    def __init__(self, command: list[str], env: Mapping[str, str], timeout: float) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(timeout)
        reader, self._lifeline = os.pipe()
        quiet = subprocess.DEVNULL
        with theirs, os.fdopen(reader, "rb"):
            self._popen = subprocess.Popen(
                [*command, FLAG],
                stdin=theirs.fileno(),
                stdout=quiet,
                stderr=quiet,
                env=env,
                start_new_session=True,
                pass_fds=[reader],
            )
            tie(reader, self._popen.pid)

    def fork(self, log: IO[bytes], lifeline: int) -> Fork | None:
        """None if the template has gone, as it does if its framework cannot be forked."""
        (calls, stdin), (stdout, answers) = os.pipe(), os.pipe()
        try:
            socket.send_fds(self._socket, [b"f"], [calls, answers, log.fileno(), lifeline])
            return Fork(self, self._number(), os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb"))
        except (OSError, EOFError):
            self.kill()
            os.close(stdin)
            os.close(stdout)
            return None
        finally:
            os.close(calls)
            os.close(answers)

    def reap(self) -> int:
        """The exit status of the fork, which has ended or been killed."""
        try:
            self._socket.sendall(b"w")
            return self._number()
        except (OSError, EOFError):
            return -signal.SIGKILL

    def kill(self) -> None:
        self._popen.kill()

    def release(self) -> None:
        self.kill()
        self._popen.wait()
        self._socket.close()
        os.close(self._lifeline)

    def _number(self) -> int:
        if len(data := self._socket.recv(NUMBER.size)) < NUMBER.size:
            raise EOFError
        return int(NUMBER.unpack(data)[0])
