"""How a binding declares itself, and says what its framework cannot express.

A binding takes an op's tensors by position (None for an absent one) and every option by keyword, and returns the
outputs in our layout. It calls the framework's own function and only rearranges arguments: one that casts, or
rebuilds the op from primitives, hides what we came to find.

Its body is inlined in bug-report scripts. So keep it short, give a rearranged tensor a new name, and end with the
only `return`, in which several outputs are written out as a tuple. It may use its own file's functions, and the
arithmetic in `windows`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Unsupported(Exception):
    """The framework's API cannot express this case, or documents it as invalid."""


def binding(op: str, *, api: str) -> Callable[[F], F]:
    """Mark a function as the route to `op` through `api`, the framework's dotted name for it.

    The registry reads this mark from the source, so that listing routes imports no framework. Both arguments must
    therefore be string literals.
    """
    return lambda function: function


def require(condition: bool, reason: str) -> None:
    """Count the case as unsupported unless `condition` holds. Never use it to hide a defect."""
    if not condition:
        raise Unsupported(reason)
