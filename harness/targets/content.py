"""A digest of what a file or folder holds. Frameworks have gigabytes, so a file is read again only if it changed."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from layerdiff.reports.store.atomic_write import write_atomically

from .user_cache import user_cache

SETTLED = 2.0  # seconds. Until then a file can change again and keep its times, which are coarse on some disks.
_LAYOUT = "digests-1"
_NOT_CODE = ("__pycache__", ".git", ".DS_Store")

_turns: dict[Path, threading.Lock] = {}
_remembered: dict[Path, dict[str, str]] = {}  # so that a process reads a file once, even with the cache off


def content_digest(place: Path) -> str:
    """The same wherever it is, and whenever it was written. Raises OSError if any of it cannot be read."""
    with _turns.setdefault(place, threading.Lock()):
        cache = user_cache()
        store = cache and cache / _LAYOUT / f"{hashlib.sha256(os.fsencode(place)).hexdigest()[:24]}.json"
        before = _remembered.get(place) or _stored(store)
        after, whole, settled = {}, hashlib.sha256(), time.time() - SETTLED
        for name, path in sorted(_files(str(place), "", frozenset())) if place.is_dir() else [("", str(place))]:
            facts = os.stat(path)  # noqa: PTH116 (a Path for each of 30,000 files takes longer than the rest)
            key = f"{name} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
            digest = before.get(key) or _read(path)
            if facts.st_ctime < settled:
                after[key] = digest
            whole.update(os.fsencode(f"{name}\0{digest}\0"))
        _remembered[place] = after
        if store and after != before:
            with suppress(OSError):  # the next run is only slower
                write_atomically(store, json.dumps(after).encode())
        return whole.hexdigest()


def _stored(store: Path | None) -> dict[str, str]:
    with suppress(OSError, ValueError):
        if store and isinstance(digests := json.loads(store.read_bytes()), dict):
            return digests
    return {}


def _files(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, str]]:
    """Links are followed, since some installers make a package of them, but not in a circle."""
    for entry in list(os.scandir(folder)):
        if entry.name in _NOT_CODE or entry.name.endswith(".pyc"):
            continue
        if entry.is_file():
            yield prefix + entry.name, entry.path
        elif entry.is_dir():
            link = {os.path.realpath(entry.path)} if entry.is_symlink() else set()
            if above.isdisjoint(link):
                yield from _files(entry.path, f"{prefix}{entry.name}/", above | link)


def _read(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
