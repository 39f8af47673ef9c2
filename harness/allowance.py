"""A soft limit on processor time, for work that is worth doing in part. Only a budget sets one, so a seed repeats."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Account(threading.local):
    charged = 0.0
    limit = math.inf


_account = _Account()


def charge(seconds: float) -> None:
    """A worker has used so many for this thread."""
    _account.charged += seconds


def used() -> float:
    """The seconds of this thread and of its calls so far. Waiting costs none."""
    return time.thread_time() + _account.charged


@contextmanager
def of(seconds: float) -> Iterator[None]:
    before, _account.limit = _account.limit, used() + seconds
    try:
        yield
    finally:
        _account.limit = before


def is_spent() -> bool:
    return _account.limit < math.inf and used() > _account.limit
