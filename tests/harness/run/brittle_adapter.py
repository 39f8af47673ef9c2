"""An adapter that behaves as a process on a GPU does: after one bad kernel, every call fails."""

import os
import signal
from pathlib import Path

import numpy as np

from layerdiff.backend import Backend, binding

ILLEGAL = (
    "CUDA error: an illegal memory access was encountered\nCUDA kernel errors might be asynchronously reported at some "
    "other API call, so the stacktrace below might be incorrect."
)
spoilt, kept = [], []


class Driver(Backend):
    gradients = False

    def tensor(self, values, dtype):
        if spoilt:
            raise RuntimeError(ILLEGAL)
        return values

    def array(self, tensor):
        return np.asarray(tensor), tensor.dtype.name


@binding("relu", api="brittle.relu")
def relu(x):
    """Reads past the end of a long vector."""
    if x.size > 4:
        spoilt.append(True)
        raise RuntimeError(ILLEGAL)
    return np.maximum(x, 0)


@binding("relu6", api="brittle.relu6")
def relu6(x):
    """Its fault is reported only in the next call."""
    spoilt.append(True)
    return np.clip(x, 0, 6)


@binding("tanh", api="brittle.tanh")
def tanh(x):
    """Has room for BRITTLE_ROOM elements, less those of the calls before it if BRITTLE_LEAK is set."""
    if x.size + sum(kept) > int(os.environ.get("BRITTLE_ROOM", 1 << 40)):
        raise RuntimeError(f"CUDA out of memory. Tried to allocate {x.size} MiB. GPU 0 has a total capacity of 8 GiB")
    kept.append(x.size * ("BRITTLE_LEAK" in os.environ))
    return np.tanh(x)


@binding("silu", api="brittle.silu")
def silu(x):
    """Dies as a process without memory does: by its allocator's hand, or by the system's, which counts the deed."""
    if x.size == 1:
        os.write(2, b"terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n")
        os.abort()
    if x.size == 2:
        counter = Path(os.environ["BRITTLE_VMSTAT"])
        counter.write_text(f"oom_kill {int(counter.read_text().split()[1]) + 1}\n")
    os.kill(os.getpid(), signal.SIGKILL)
