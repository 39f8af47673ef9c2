"""After a run has ended, its jobs get a moment to hand in what they found. One large verdict could take far longer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .adapters.process import Closed

SECONDS = 1.5

_IS_OVER: ContextVar[Callable[[], bool]] = ContextVar("is_over", default=lambda: False)


class Overdue(Closed):
    """There is no time for another trial."""


@contextmanager
def ending(is_over: Callable[[], bool]) -> Iterator[None]:
    token = _IS_OVER.set(is_over)
    try:
        yield
    finally:
        _IS_OVER.reset(token)


def check() -> None:
    if _IS_OVER.get()():
        raise Overdue
