"""An observation, with what its api documents: a result's dtype, a precision, or a trade of digits for speed."""

from __future__ import annotations

from dataclasses import replace

from ..call import Call, Observation
from ..chain import JOIN
from .registry import find_route


def documented(adapter: str, call: Call, seen: Observation) -> Observation:
    if JOIN in call.op:  # a chain's finding is only what none of its links explains
        return seen
    route = find_route(adapter, call.op, call.api)
    if not (route.returns or route.precision or route.trade):
        return seen
    return replace(seen, returns=route.returns, precision=route.precision, trade=route.trade)
