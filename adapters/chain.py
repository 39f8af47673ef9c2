"""A chain: ops in a row, named `a>b`, each of which takes the first output of the one before.

Its first tensor is `x`. Every other tensor and option ends in the number of its link: `weight_1`, `dim_2`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from .binding import Function
from .call import Call

T = TypeVar("T")
JOIN = ">"


def of_link(named: Mapping[str, T], number: int) -> dict[str, T]:
    """The entries of one link, under its op's own names."""
    suffix = f"_{number}"
    return {name.removesuffix(suffix): value for name, value in named.items() if name.endswith(suffix)}


def link_calls(call: Call) -> list[Call]:
    """Each link's op, api, options and tensors. The chain's input stands in for every link's."""
    pairs = zip(call.op.split(JOIN), call.api.split(JOIN), strict=True)
    return [
        replace(
            call,
            op=op,
            api=api,
            tensors={"x": call.tensors["x"], **of_link(call.tensors, number)},
            options=of_link(call.options, number),
        )
        for number, (op, api) in enumerate(pairs, 1)
    ]


def bound(bindings: Mapping[tuple[str, str], Function], call: Call) -> Function | None:
    """The binding of the call's op or chain, if there is one."""
    if JOIN not in call.op:
        return bindings.get((call.op, call.api))
    keys = list(zip(call.op.split(JOIN), call.api.split(JOIN), strict=False))
    if not all(key in bindings for key in keys):
        return None
    return _chained(tuple(bindings[key] for key in keys), tuple(call.tensors))


@cache  # drivers keep compiled programs by the function
def _chained(functions: Sequence[Function], names: Sequence[str]) -> Function:
    def chain(*tensors: Any, **options: Any) -> Any:
        named, x = dict(zip(names, tensors, strict=True)), tensors[0]
        for number, function in enumerate(functions, 1):
            y = function(x, *of_link(named, number).values(), **of_link(options, number))
            x = y[0] if isinstance(y, tuple | list) else y
        return x

    return chain
