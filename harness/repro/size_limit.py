"""Refuses a case that asks for too much, before the reference runs in this process.

Small tensors can ask for huge ones in too many ways to list: an option, an index, a broadcast, a product, a chain.
So the reference first runs once in a process whose memory and time are limited. That process is this module.
"""

from __future__ import annotations

import atexit
import math
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.generate.chain import JOIN, chain
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case
from layerdiff.errors import UsageError

# What the reference may use, and how much more for each element that the case itself holds.
BYTES, BYTES_EACH = 2**30, 256
SECONDS, SECONDS_EACH = 5.0, 2e-6
_HARMLESS = 2**22  # elements


def require_affordable(op: Op, case: Case) -> None:
    if not op.certified or _plainly_small(op, case) or _TRIAL.fits(case):
        return
    memory, seconds = _allowance(case)
    raise UsageError(
        f"this case of {op.name} is too large: its results may hold {ids.MAX_ELEMENTS:,} elements, "
        f"and its reference may take {memory / 2**30:.1f} GiB and {seconds:.0f} s"
    )


def _allowance(case: Case) -> tuple[int, float]:
    return BYTES + BYTES_EACH * case.size, SECONDS + SECONDS_EACH * case.size


def _plainly_small(op: Op, case: Case) -> bool:
    """Whether only the shapes set its size, and even their outer product is small."""
    numbers = {name: value for name, value in case.options.items() if name != "dim" and type(value) not in (bool, str)}
    constants = all(type(value) is type(op.definition.options[name]) is float for name, value in numbers.items())
    if op.links or op.definition.indices or not constants:
        return False
    sizes = [math.prod(max(extent, 1) for extent in spec.shape) for spec in case.tensors.values()]
    return max(sizes) * math.prod(sizes) <= _HARMLESS


class _Trial:
    """The limited process. It is kept, since a run may replay hundreds of cases, and ends when this one does."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._close)

    def fits(self, case: Case) -> bool:
        with self._turn:
            reply = b""
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                reply = self._ask(ids.encode(case))
            finally:
                if reply != b"yes":  # also after Ctrl-C: a late answer would be taken for the next case's
                    self._close()
            return reply == b"yes"

    def _start(self) -> None:
        self._close()
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
            start_new_session=True,
        )
        if self._ask("") != b"yes":
            raise UsageError(f"the size of the case cannot be checked: `{sys.executable} -m {__name__}` does not start")

    def _ask(self, line: str) -> bytes:
        assert self._process is not None
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
        return self._process.stdout.readline().strip()

    def _close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()


def _fits(case: Case) -> bool:
    import resource  # only this process needs it, and not every system has it

    memory, seconds = _allowance(case)
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time, so that a busy machine refuses nothing more
    try:
        function = chain(tuple(case.op.split(JOIN))).definition.function
        y, pullback = function(**{name: spec.values() for name, spec in case.tensors.items()}, **case.options)
        outputs = y if isinstance(y, tuple) else (y,)
        if sum(map(np.size, outputs)) > ids.MAX_ELEMENTS:
            return False
        if case.differentiate:
            pullback(y)
    except (MemoryError, OverflowError):
        return False
    except Exception as error:  # that the case is not valid is for the judge to say
        return not any(words in str(error) for words in ("array is too big", "Maximum allowed"))
    return True


_TRIAL = _Trial()

if __name__ == "__main__":
    for asked in sys.stdin:
        print("yes" if not asked.strip() or _fits(ids.decode(asked)) else "no", flush=True)
