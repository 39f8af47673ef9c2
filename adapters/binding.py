"""How a binding declares itself, and says what its framework cannot express.

A binding takes an op's tensors by position (None for an absent one) and every option by keyword, and returns the
outputs in our layout. It may leave out optional tensors at the end, and options whose default is None or False: a case
that uses one is unsupported. It calls the framework's own function and only rearranges arguments: one that casts, or
rebuilds the op from primitives, hides what we came to find.

Its body is inlined in bug-report scripts. So keep it short, give a rearranged tensor a new name, and end with the
only `return`, in which several outputs are written out as a tuple. It may use its own file's functions, and those
that it imports from the adapters' other modules, such as the arithmetic in `windows`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

Function = Callable[..., Any]
Trade = Literal["a one-pass variance", "a narrow accumulator"]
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
    devices: tuple[str, ...] = (),
    forward_only: tuple[str, ...] = (),
    compiles: bool = False,
    back_end: bool = False,
    settings: Mapping[str, Any] | None = None,
    returns: str = "",
    precision: str = "",
    trade: tuple[Trade, str] | None = None,
) -> Callable[[F], F]:
    """Mark a function as the route to `op` through `api`, the framework's dotted name for it.

    defaults: the api's own defaults that differ from ours, under our names and in our terms.
    note: any other convention that someone who ports a model must know, such as a layout or an order of gates.
    partial: the tensorflow adapter takes Keras' bindings of this op too, as it does where it has none of its own.
    backends: for Keras, the back ends that its documentation offers this on, if not all.
    devices: the kinds of device that have this kernel, if not all.
    forward_only: those on which the api says that it has no derivatives.
    compiles: it compiles for each new signature, even in eager mode.
    back_end: it chooses another kernel or order of axes than the op's usual route. A quick look leaves it out.
    settings: further keywords for the function, so that it can serve several routes. A route that is not the api's
        default has them in its name, as in "flax.nnx.LayerNorm(use_fast_variance=False)".

    The rest must be what the api documents, or what its own tests require. Values and gradients are still judged.

    returns: "float32" if other floats give that, or "int32" if integers give a result that is rounded to integers.
    precision: "float32" if it computes float64 in that, whose bounds then apply.
    trade: its fast algorithm, and the name of the stable route. What that algorithm loses is a minor finding.

    The registry reads this mark from the source, so that listing routes imports no framework. Every argument must
    therefore be a literal.
    """
    return lambda function: function


def unbound(op: str, *, api: str, reason: str) -> None:
    """At the top level of a module: say why an api that seems to offer `op` has no binding. It takes literals too."""


def left_out(apis: str, reasons: Mapping[str, str]) -> None:
    """At the top level of a module: say why these parameters of the apis are not drawn. It takes literals too.

    `apis` are globs with spaces between them, and so is each key of `reasons`.
    """


def taking_all(function: Function) -> Function:
    """The binding as a function of all of its op's tensors and options, though it names only some."""
    spec = inspect.getfullargspec(function)
    count, names = None if spec.varargs else len(spec.args), {*spec.args, *spec.kwonlyargs}
    last, any_option = spec.args[-1:], bool(spec.varkw)

    @functools.wraps(function)
    def taking(*tensors: Any, **options: Any) -> Any:
        own = tensors[:count]
        if any(tensor is not None for tensor in tensors[len(own) :]):
            raise Unsupported(f"it takes no tensor after {last[0]}")
        for name, value in options.items():
            if not (any_option or name in names or value is None or value is False):
                raise Unsupported(f"it takes no {name}")
        return function(*own, **{name: value for name, value in options.items() if any_option or name in names})

    return taking


def require(condition: bool, reason: str) -> None:
    """Count the case as unsupported unless `condition` holds.

    That is only for a case that the api has no way to express, or that its documentation or a check of its arguments
    rules out. A missing kernel, or a result of another dtype or precision, is no reason.
    """
    if not condition:
        raise Unsupported(reason)
