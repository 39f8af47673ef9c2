"""A chain, one link at a time. As under Zygote, each pullback gets what the next gave, in whatever dtype that is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..call import Call, Observation, Tensor
from ..chain import link_calls, of_link
from ..drivers.driver import forward_only
from .program import TYPES

Run = Callable[[Call, bool], Observation]  # the flag says whether the cotangent takes the output's dtype


def forward_calls(call: Call, run: Run) -> tuple[list[Call], Observation]:
    """Each link's call, with its real input, as far as they work; and what the last of those gave."""
    calls: list[Call] = []
    seen = Observation(outputs=tuple(filter(None, [call.tensors["x"]])))
    wanted = dict.fromkeys(call.differentiate)
    for number, link in enumerate(link_calls(call), 1):
        if seen.outputs[0].dtype not in TYPES:
            return calls, Observation("unsupported", message=f"a link gives {seen.outputs[0].dtype}")
        needs_x = calls[-1].differentiate if calls else "x" in wanted
        differentiate = *(["x"] if needs_x else []), *of_link(wanted, number)
        tensors = {**link.tensors, "x": seen.outputs[0]}
        calls.append(replace(link, tensors=tensors, differentiate=differentiate, infer=False))
        if (seen := run(forward_only(calls[-1]), True)).status != "ok":
            return calls, replace(seen, outputs=())
    return calls, Observation(outputs=seen.outputs[:1])


def observe_chain(call: Call, run: Run) -> Observation:
    calls, whole = forward_calls(call, run)
    if whole.status != "ok" or not call.differentiate:
        return whole
    gradients: dict[str, Tensor | None] = {}
    dy = call.cotangents[0]
    for number, link in reversed(list(enumerate(calls, 1))):
        if dy is None or dy.dtype not in TYPES or not link.differentiate:
            break
        seen = run(replace(link, cotangents=(dy,)), number == len(calls))
        if seen.status != "ok":
            return replace(whole, status=seen.status, stage="gradient", message=seen.message)
        gradients |= {f"{name}_{number}": dx for name, dx in seen.gradients.items() if name != "x"}
        dy = seen.gradients.get("x")
        if number == 1 and "x" in seen.gradients:
            gradients["x"] = dy
    return replace(whole, gradients=gradients)
