"""Keeps jax's and Inductor's compiled programs between runs, in the user's cache folder.

Code from another build or processor would give findings that are not this one's, so each has a folder of its own.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ..switches import switches
from .cache_folder import VARIABLE

LIMIT = 2 << 30  # bytes
_LAYOUT = "compiled-1"
_TRIM_EVERY = 3600  # seconds, since that walks every file
_JAX_SETTINGS = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1"}


def keep_compilations(engine: str, mode: str) -> None:
    """Before the framework is imported. A cache that the user has set up stays, and one that fails is no error."""
    if engine == "jax":
        package, variable, settings = "jaxlib", "JAX_COMPILATION_CACHE_DIR", _JAX_SETTINGS
    elif engine == "torch" and mode != "eager":
        package, variable, settings = "torch", "TORCHINDUCTOR_CACHE_DIR", {}
    else:
        return
    with suppress(OSError, ImportError, RuntimeError):  # the last: there is no home folder
        if variable not in os.environ and (root := home()):
            folder = claim(root / _LAYOUT, f"{package}-{importlib.metadata.version(package)}-{_build(package)}")
            os.environ.update({variable: str(folder), **settings})


def home() -> Path | None:
    """The worker's client has set the variable, unless the user has."""
    given = os.environ.get(VARIABLE) or "off"
    return None if given.lower() == "off" else Path(given).expanduser().absolute()


def claim(root: Path, name: str, limit: int = LIMIT) -> Path:
    """Make room, and then keep this folder from being removed until the process ends."""
    root.mkdir(parents=True, exist_ok=True)
    if not (stamp := root / "trimmed").exists() or abs(time.time() - stamp.stat().st_mtime) > _TRIM_EVERY:
        stamp.touch()
        _trim(root, limit)
    lock = os.open(root / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_SH)
    os.utime(lock)
    (root / name).mkdir(mode=0o700, exist_ok=True)  # what is in it will be run
    return root / name


def _trim(root: Path, limit: int) -> None:
    """Remove whole folders that no worker is using, the longest unused first."""
    locks = sorted(root.glob("*.lock"), key=lambda lock: lock.stat().st_mtime)
    sizes = {lock: _size(lock.with_suffix("")) for lock in locks}
    for lock in locks:
        if sum(sizes.values()) <= limit:
            return
        with suppress(BlockingIOError), lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            sizes[lock] = 0


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def _build(package: str) -> str:
    """A digest of the package's binaries, which a developer rebuilds under one version, and of the machine."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ImportError(package)
    folder = Path(spec.origin).parent
    binaries = sorted(
        path for part in (".", "lib") for kind in ("so", "dylib") for path in (folder / part).glob(f"*.{kind}")
    )
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in binaries]
    processor = [platform.machine()]
    with suppress(OSError):
        cores = Path("/proc/cpuinfo").read_text()
        processor += re.findall(r"^(?:model name|flags|Features).*", cores, re.MULTILINE)[:2]
    return hashlib.sha256(repr((facts, processor, switches(os.environ))).encode()).hexdigest()[:12]
