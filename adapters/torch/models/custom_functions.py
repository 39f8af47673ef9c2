"""autograd.Function is not a torch function, so a tracer hears of it through each subclass's `forward`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.checkpoint import CheckpointFunction

Listener = Callable[[Any, Callable[..., Any], Sequence[Any], Sequence[Any]], Any]


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    """`listener(class, forward, arguments, those without the context)` makes each call."""
    with ExitStack() as undo:
        for kind in {*_subclasses(torch.autograd.Function)}:
            if "forward" in vars(kind):
                undo.enter_context(patch.object(kind, "forward", staticmethod(_heard(kind, listener))))
        # It only saves memory, and would hide the layers inside it.
        undo.enter_context(patch.object(CheckpointFunction, "apply", lambda run, keeps_draws, *args: run(*args)))
        yield


def _heard(kind: Any, listener: Listener) -> Callable[..., Any]:
    forward = kind.forward
    takes_context = kind.setup_context is torch.autograd.Function.setup_context

    @functools.wraps(forward)
    def heard(*args: Any, **kwargs: Any) -> Any:
        args = inspect.signature(forward).bind(*args, **kwargs).args if kwargs else args
        return listener(kind, forward, args, args[takes_context:])

    return heard


def _subclasses(kind: type) -> Iterator[type]:
    one: type
    for one in kind.__subclasses__():
        yield one
        yield from _subclasses(one)
