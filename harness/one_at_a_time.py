"""Checks in several threads take turns.

Too much that a check relies on belongs to the whole process: a framework's forward-mode level, its compiler's
settings, the TF32 switches, and the random generators, which Hypothesis seeds and each check puts back at its end.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_turns: dict[int, threading.RLock] = {}  # by process, as a fork would inherit a lock that nobody will release


def exclusive(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def in_turn(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        with _turns.setdefault(os.getpid(), threading.RLock()):
            return function(*args, **kwargs)

    return in_turn
