"""How a binding declares itself, and says what its framework cannot express.

A binding takes an op's tensors by position (None for an absent one) and every option by keyword, and returns the
outputs in our layout. It calls the framework's own function and only rearranges arguments: one that casts, or
rebuilds the op from primitives, hides what we came to find.

Its body is inlined in bug-report scripts. So keep it short, give a rearranged tensor a new name, and end with the
only `return`, in which several outputs are written out as a tuple. It may use its own file's functions, and those
that it imports from the adapters' other modules, such as the arithmetic in `windows`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Unsupported(Exception):
    """The framework's API cannot express this case, or documents it as invalid."""


def binding(
    op: str,
    *,
    api: str,
    defaults: Mapping[str, Any] | None = None,
    note: str = "",
    partial: bool = False,
    backends: tuple[str, ...] = (),
    promotes: bool = False,
) -> Callable[[F], F]:
    """Mark a function as the route to `op` through `api`, the framework's dotted name for it.

    defaults: the api's own defaults that differ from ours, under our names and in our terms.
    note: any other convention that someone who ports a model must know, such as a layout or an order of gates.
    partial: the tensorflow adapter takes Keras' bindings of this op too, as it does where it has none of its own.
    backends: for Keras, the back ends that its documentation offers this on, if not all.
    promotes: the api says, or its own tests require, that 16-bit input gives float32. The values are still judged.

    The registry reads this mark from the source, so that listing routes imports no framework. Every argument must
    therefore be a literal.
    """
    return lambda function: function


def unbound(op: str, *, api: str, reason: str) -> None:
    """At the top level of a module: say why an api that seems to offer `op` has no binding. It takes literals too."""


def require(condition: bool, reason: str) -> None:
    """Count the case as unsupported unless `condition` holds. Never use it to hide a defect."""
    if not condition:
        raise Unsupported(reason)
