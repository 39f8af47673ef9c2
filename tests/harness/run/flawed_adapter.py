"""A cheap adapter with faults to find. The environment can make it stall, or eat memory."""

import os
import subprocess
from pathlib import Path

import numpy as np

from layerdiff.backend import Backend, binding

kept = []


class Driver(Backend):
    gradients = False

    def tensor(self, values, dtype):
        return values

    def array(self, tensor):
        return np.asarray(tensor), tensor.dtype.name

    def versions(self):
        return {"flawed": os.environ.get("FLAWED_VERSION", "1.0")}


@binding("sigmoid", api="flawed.sigmoid")
def sigmoid(x):
    return np.exp(x) / (1 + np.exp(x))


@binding("tanh", api="flawed.tanh")
def tanh(x):
    return np.tanh(x.astype(np.float64))


@binding("softplus", api="flawed.softplus")
def softplus(x):
    """The first call after FLAWED_TRAP has been made starts a child, says who it is, and never lets go of the GIL."""
    trap = Path(os.environ.get("FLAWED_TRAP", "unset"))
    try:
        taken = trap.rename(trap.with_suffix(".taken"))
    except FileNotFoundError:
        return np.log(1 + np.exp(x))
    taken.write_text(f"{os.getppid()} {os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
    taken.rename(trap.with_suffix(".sprung"))
    return sum(range(10**12))


@binding("relu", api="flawed.relu")
def relu(x):
    """Keeps as many megabytes as its first input says, if FLAWED_GREED is set."""
    if "FLAWED_GREED" in os.environ:
        kept.append(np.ones(int(x.flat[0]) << 20, np.uint8))
    return np.maximum(x, 0)
