"""A process that has imported a framework and run nothing, and that forks a new worker whenever it is asked.

Its standard input is a socket. A request is one byte, with the new worker's three streams and its lifeline. The worker
answers with its pid. After one more byte the template waits for it, and answers with its exit status.
"""

from __future__ import annotations

import os
import socket
import struct
from pathlib import Path

FLAG = "--template"
NUMBER = struct.Struct("<i")


def fork_workers() -> None:
    """Returns only in a new worker."""
    if len(list(Path("/proc/self/task").iterdir())) > 1:  # a fork would lose the other threads, and keep their locks
        os._exit(0)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if not (pid := os.fork()):
                os.setsid()
                for standard, descriptor in enumerate(descriptors[:3]):
                    os.dup2(descriptor, standard)
                    os.close(descriptor)
                requests.sendall(NUMBER.pack(os.getpid()))
                return
            for descriptor in descriptors:
                os.close(descriptor)
            if requests.recv(1):  # until then its pid must stay its own
                requests.sendall(NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    os._exit(0)
