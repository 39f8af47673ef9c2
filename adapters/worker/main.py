"""One target's process: `python main.py ADAPTER MODE DEVICE` answers calls on stdin with observations on stdout.

It is started by its path, and needs only the adapters' folder, NumPy and the framework. The environment must be set
before those two are imported, so that folder's modules are imported late.
"""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import select
import signal
import sys
import threading
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

PACKAGE = "layerdiff_adapters"

# The number of threads changes the order of summation, and so the results.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}
# Two host devices stand in for two accelerators. A GPU may be shared with other workers, so none takes all its memory.
DEVICE_ENVIRONMENT = {
    "cpu": {
        "CUDA_VISIBLE_DEVICES": "",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "LAYERDIFF_CPU_DEVICES": "2",
    },
    "cuda": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    "mps": {},
}


def main(adapter: str, mode: str, device: str, *chosen: str) -> None:
    """Serve until stdin closes or the parent dies. `chosen` names the variables that the target sets itself."""
    from ..discovery.registry import ADAPTERS, load_bindings
    from .cache import keep_compilations
    from .template import FLAG, fork_workers

    usual = {**ENVIRONMENT, **ADAPTERS[adapter].environment_on(device), **DEVICE_ENVIRONMENT[device]}
    # Keras's back end is part of what the adapter is.
    os.environ.update({name: usual[name] for name in usual if name not in chosen or name == "KERAS_BACKEND"})
    keep_compilations(ADAPTERS[adapter].engine, mode)
    if FLAG in chosen:
        load_bindings(adapter)
        gc.freeze()
        fork_workers()
    calls, answers = _take_channel()
    threading.Thread(target=_watch, args=(calls.fileno(), os.getppid()), daemon=True).start()
    try:
        _serve(adapter, mode, device, calls, answers)
    except (EOFError, BrokenPipeError):
        _leave()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)  # a framework's own shutdown is slow, and can hang


def _serve(adapter: str, mode: str, device: str, calls: IO[bytes], answers: IO[bytes]) -> None:
    from ..call import Call, Calls, Greeting
    from ..discovery.availability import broken
    from ..discovery.registry import ADAPTERS, declared_by, load_bindings, load_driver
    from ..drivers.driver import Unavailable
    from ..drivers.mishaps import guarded
    from ..switches import switches
    from .answer import answer
    from .loaded_code import loaded_code
    from .messages import ProtocolError, receive, send
    from .series import observed

    before = set(sys.modules)
    gc.disable()  # an import leaves little garbage, and looking for it takes a fifth of the time
    try:
        driver = load_driver(adapter, mode, device)
    except Unavailable as error:
        return send(answers, Greeting(problem=str(error)))
    bindings = load_bindings(adapter)
    gc.freeze()  # or every full collection walks the framework's million objects
    gc.enable()
    code, words = loaded_code(ADAPTERS[adapter], device, before)
    greeting = Greeting(driver.versions(), driver.devices(), switches=switches(os.environ), code=code, words=words)
    send(answers, replace(greeting, broken=broken(bindings.values()), capabilities=declared_by(adapter, driver)))
    observe = partial(guarded, partial(answer, adapter, driver, bindings))
    while isinstance(asked := receive(calls), Call | Calls):
        began = time.process_time()
        seen = observe(asked) if isinstance(asked, Call) else observed(asked, observe)
        send(answers, replace(seen, seconds=time.process_time() - began))
    raise ProtocolError("a worker takes only calls")


def _take_channel() -> tuple[IO[bytes], IO[bytes]]:
    """Move the messages off the standard streams, where a framework's print would corrupt them."""
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return calls, answers


def _watch(calls: int, parent: int) -> None:
    """End the process once nobody waits for it, even in the middle of a call that never returns."""
    poll = select.poll()
    poll.register(calls, select.POLLHUP)
    while not poll.poll(500) and os.getppid() == parent:
        pass
    _leave()


def _leave() -> NoReturn:
    """Take any compilers along, unless the process group is someone else's."""
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _bootstrap() -> None:
    """Import the adapters' folder as a package, and take this one off the path, where it could hide other modules."""
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if entry and Path(entry).resolve() not in (here, here.parent)]
    spec = importlib.util.spec_from_file_location(PACKAGE, here.parent / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    if not __package__:
        _bootstrap()
    importlib.import_module(".main", __package__ or f"{PACKAGE}.worker").main(*sys.argv[1:])
