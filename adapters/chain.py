"""A chain: ops in a row, named `a>b`, each of which takes the first output of the one before.

Its first tensor is `x`. Every other tensor and option ends in the number of its link: `weight_1`, `dim_2`.
In a graph, the options `x_from` and `other_from` make a link read the input, as 0, or the output of an earlier link.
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
_WIRING = {"x_from": "x", "other_from": "other"}


def of_link(named: Mapping[str, T], number: int) -> dict[str, T]:
    """The entries of one link, under its op's own names."""
    suffix = f"_{number}"
    return {name.removesuffix(suffix): value for name, value in named.items() if name.endswith(suffix)}


def reads(tensors: Mapping[str, Any], options: Mapping[str, Any], number: int) -> dict[str, int]:
    """The tensors of one link that are earlier values, and which. A tensor of its own goes before a value."""
    own, given = of_link(options, number), of_link(tensors, number)
    wired = {name: own.get(option) for option, name in _WIRING.items() if given.get(name) is None}
    return {"x": number - 1} | {name: value for name, value in wired.items() if value is not None}


def _options(options: Mapping[str, Any], number: int) -> dict[str, Any]:
    return {name: value for name, value in of_link(options, number).items() if name not in _WIRING}


def link_calls(call: Call) -> list[Call]:
    """Each link's op, api, options and tensors. The chain's input stands in for every value that a link reads."""
    pairs = zip(call.op.split(JOIN), call.api.split(JOIN), strict=True)
    return [
        replace(
            call,
            op=op,
            api=api,
            tensors={"x": None, **of_link(call.tensors, number)}
            | dict.fromkeys(reads(call.tensors, call.options, number), call.tensors["x"]),
            options=_options(call.options, number),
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
        named, values = dict(zip(names, tensors, strict=True)), [tensors[0]]
        for number, function in enumerate(functions, 1):
            read = {name: values[n] for name, n in reads(named, options, number).items()}
            y = function(*{"x": None, **of_link(named, number), **read}.values(), **_options(options, number))
            values.append(y[0] if isinstance(y, tuple | list) else y)
        return values[-1]

    return chain
