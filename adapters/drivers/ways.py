"""What the drivers share of the ways to make a call. `Call` says what each way is."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..binding import Function, Unsupported, require
from ..call import Call, Observation, Tensor
from .driver import forward_only
from .maps import MAPS, SUMS, Map, Mapped, Transforms

NO_GRAD, BACKWARD_TWICE, INPLACE_OUTPUT = "no_grad", "backward_twice", "inplace_output"
OUT, INPLACE = FORMS = "out", "inplace"
FORWARD_ONLY = (NO_GRAD, OUT, SUMS)

# A user's function need not allow a map at all, and may refuse the other ways in words of its own.
_USERS_REFUSALS = {
    **dict.fromkeys(MAPS, (r"",)),
    **dict.fromkeys((BACKWARD_TWICE, *FORMS), (r"^(Runtime|NotImplemented|Assertion|Value)Error",)),
}

Observe = Callable[[Function, Call], Observation]


@dataclass(frozen=True)
class Ways:
    """A framework's."""

    offered: Mapping[str, Sequence[str]]  # each with regular expressions for the exceptions by which it declines
    transforms: Transforms | None = None
    # Given a function, its call and whether it is a binding: the one that takes the call `with_out`.
    in_form: Callable[[Function, Call, bool], Function] | None = None


def in_its_way(observe: Observe, function: Function, call: Call, ways: Ways, *, binding: bool) -> Observation:
    """`observe(function, call)`, without blame for what the way alone rules out."""
    if not (kind := call.kind_of_way):
        return observe(function, call)
    if kind not in ways.offered or call.derivative:
        return Observation("unsupported", message=f"the adapter makes no such call as {kind}")
    call = replace(forward_only(call) if kind in FORWARD_ONLY else call, infer=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as that a map falls back to a loop
        try:
            if ways.transforms and kind in MAPS:
                seen = _in_a_map(observe, function, call, ways.transforms)
            elif ways.in_form and kind in FORMS:
                seen = observe(ways.in_form(function, call, binding), with_out(call))
                seen = replace(seen, changed=tuple(name for name in seen.changed if name != OUT))
            else:
                seen = observe(function, call)
        except Unsupported as error:
            return Observation("unsupported", message=f"it does not allow {kind}: {error}")
        if seen.status != "raised":
            return seen
        plain = observe(function, replace(call, way=""))
    if plain.status != "ok":
        return plain
    refusals = (*ways.offered[kind], *(() if binding else _USERS_REFUSALS.get(kind, ())))
    if any(re.search(pattern, seen.message) for pattern in refusals):
        return Observation("unsupported", message=f"it does not allow {kind}: {seen.message}")
    return seen


def with_out(call: Call) -> Call:
    """With a last tensor to write to, which is full of NaN."""
    x = next(iter(call.tensors.values()))
    floats = {one.dtype for one in call.tensors.values() if one and "float" in one.dtype}
    require(x is not None and floats == {x.dtype} and not call.compute, "the output's dtype is not plain")
    assert x is not None
    shapes = (x.values.shape,) if call.kind_of_way == INPLACE else call.outputs
    require(len(shapes) == 1, "it has not just one output")
    out = Tensor(np.full(shapes[0], np.nan, x.values.dtype), x.dtype, call.details_of_way.get("layout", "contiguous"))
    return replace(call, tensors={**call.tensors, OUT: out})


def _in_a_map(observe: Observe, function: Function, call: Call, transforms: Transforms) -> Observation:
    plan = Map.of(call)
    seen = plan.read(observe(Mapped(function, plan, transforms), plan.whole(call)), call)
    if plan.pulled and seen.status == "raised":  # in which pass?
        forward = _in_a_map(observe, function, forward_only(call), transforms)
        seen = replace(forward, status="raised", stage="gradient", message=seen.message) if forward.outputs else forward
    if seen.status == "raised" or not _finite(seen.gradients.values()):
        # Their cotangents are zero, but 0·inf would still reach a shared parameter.
        for other in (observe(function, other) for other in plan.others(call)):
            require(other.status == "ok" and _finite(other.gradients.values()), "another slice has no finite result")
    if plan.kind == SUMS and not _finite(seen.outputs[:1]):
        require(_finite(observe(function, replace(call, way="")).outputs[:1]), "its output has no finite sum")
    return seen


def _finite(tensors: Iterable[Tensor | None]) -> bool:
    return all(np.isfinite(x.values).all() for x in tensors if x)
