"""What jax can tell from a trace, without running anything."""

from __future__ import annotations

import bdb
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from ..binding import Function
from ..call import Call, Inference, Type
from ..drivers.driver import forward_only
from .passes import passes_of

PROBE = "jax.eval_shape"


def eval_shape(jitted: Function, arguments: Sequence[Any]) -> Inference:
    """jax keeps the trace of a jitted function, so this costs next to nothing once that is compiled."""
    results = jax.eval_shape(jitted, *arguments)
    gradients = {name: _type(dx) for name, dx in (results.gradients or {}).items()}
    return Inference(PROBE, outputs=tuple(map(_type, results.outputs)), gradients=gradients)


def retraced(function: Function, call: Call, arguments: Sequence[Any]) -> str:
    """A jitted function that a second forward pass traces again, and so would compile again outside of a jit.

    A jit that finds its trace in the cache puts the very same jaxpr in both programs. The bodies of scan, cond and
    custom derivatives are often fresh closures, and do not count. Nor does what jax itself jits.
    """
    first, second = (list(_jitted(forward_equations(function, call, arguments))) for _ in range(2))
    for jaxpr in second:
        source = getattr(jaxpr.debug_info, "func_filename", None)
        if source and not Path(source).is_relative_to(Path(jax.__file__).parent) and all(jaxpr is not j for j in first):
            return f"the jitted function {jaxpr.debug_info.func_name}"
    return ""


def forward_equations(function: Function, call: Call, arguments: Sequence[Any]) -> Iterator[Any]:
    """The equations, at every depth, of a fresh trace. There are none if the function cannot be traced."""
    try:
        traced = jax.make_jaxpr(passes_of(function, forward_only(call)))(*arguments)
    except bdb.BdbQuit:
        raise
    except Exception:
        return
    yield from _equations(traced)


def _equations(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _equations(item)
    for equation in getattr(value, "eqns", ()):
        yield equation
        yield from _equations(list(equation.params.values()))


def _jitted(equations: Iterator[Any]) -> Iterator[Any]:
    return (equation.params["jaxpr"].jaxpr for equation in equations if equation.primitive.name in ("jit", "pjit"))


def _type(x: Any) -> Type:
    return Type(x.dtype.name, tuple(x.shape), bool(x.weak_type))
