"""The one way to end work early.

A job runs under a `Deadline`. Work that finds its time over raises `Stopped`, which unwinds to the nearest `attempt`.
Outside a deadline, as in `check`, nothing is ever stopped.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

GRACE = 1.5  # seconds after the end of a run in which its jobs may still judge what they have seen


class Stopped(Exception):
    """There is no time left for this work, or its target has been closed."""


@dataclass(frozen=True)
class Deadline:
    """In the seconds of `time.monotonic`."""

    last_start: float = math.inf  # after this, a job only explains the failures that it has
    ended: Callable[[], float] = lambda: math.inf  # when the run did, which Ctrl-C may decide at any moment

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= min(self.last_start, self.ended())

    @contextmanager
    def applied(self) -> Iterator[None]:
        """To all that this thread does within the block."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Deadline] = ContextVar("deadline", default=Deadline())  # noqa: B039 (it is frozen)


def is_late() -> bool:
    """For work that has something to finish instead."""
    return _CURRENT.get().is_late


def has_ended() -> bool:
    """Whether the targets are closed."""
    return time.monotonic() >= _CURRENT.get().ended()


def before_new_work() -> None:
    """Call this before a further case is drawn or replayed."""
    if is_late():
        raise Stopped


def check() -> None:
    """Call this within a long computation."""
    if time.monotonic() > _CURRENT.get().ended() + GRACE:
        raise Stopped


def attempt(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Its result, or None if it was stopped."""
    try:
        return work(*args, **kwargs)
    except Stopped:
        return None


def collected(items: Iterable[T]) -> list[T]:
    """As many as there is time for."""
    found: list[T] = []
    attempt(found.extend, items)
    return found
