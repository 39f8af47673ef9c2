"""From a call to its observation, through the adapter's binding."""

from __future__ import annotations

from collections.abc import Mapping

from ..binding import Function
from ..call import Call, Observation
from ..chain import JOIN, bound
from ..discovery.availability import Absent, lacking
from ..discovery.documented import documented
from ..discovery.float8 import declined, without_float8
from ..discovery.registry import ADAPTERS, find_route
from ..drivers.driver import Driver, forward_only


def answer(adapter: str, driver: Driver, bindings: Mapping[tuple[str, str], Function], call: Call) -> Observation:
    function = bound(bindings, call)
    if function is None:
        return Observation("unsupported", message=f"{adapter} has no binding of {call.op} to {call.api}")
    if lacking_dtype := without_float8(ADAPTERS[adapter], call):
        return lacking_dtype
    links = list(zip(call.op.split(JOIN), call.api.split(JOIN), strict=False))
    for link in links:
        if isinstance(absent := bindings[link], Absent):
            return Observation("unsupported", message=absent.reason)
    if len(links) == 1 and call.stage != "forward" and _has_no_derivatives(adapter, driver, call):
        if call.derivative:
            return Observation("unsupported", call.stage, "it has no derivatives on this device")
        call = forward_only(call)  # none is drawn, but a replayed case may ask for gradients
    seen = declined(call, driver.observe(function, call, refusals=True))
    if seen.status == "raised" and seen.stage == "forward" and not ADAPTERS[adapter].plugin:
        for link in links:
            if reason := lacking(find_route(adapter, *link), seen.message):
                return Observation("unsupported", message=reason)
    return documented(adapter, call, seen)


def _has_no_derivatives(adapter: str, driver: Driver, call: Call) -> bool:
    lacks = find_route(adapter, call.op, call.api).forward_only
    return bool(lacks) and driver.devices()[0].partition(":")[0] in lacks
