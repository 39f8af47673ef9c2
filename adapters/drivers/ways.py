"""What the drivers share of the ways to make a call. `Call` says what each way is."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..call import Call, Observation
from .driver import forward_only

NO_GRAD, BACKWARD_TWICE, INPLACE_OUTPUT = "no_grad", "backward_twice", "inplace_output"
MAPPED_AXIS = {"vmap": 0, "vmap_last": -1}
OWN_SLICE = 1  # the middle one, which a rule that keeps only the first or the last gets wrong

# A user's function need not allow a map at all, and may refuse a second backward pass in words of its own.
_USERS_REFUSALS = {
    **dict.fromkeys(MAPPED_AXIS, (r"",)),
    BACKWARD_TWICE: (r"^(Runtime|NotImplemented|Assertion|Value)Error",),
}

Observe = Callable[[Call], Observation]


def flips(rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes along which the slices before and after the call's own are flipped copies of it.

    A flip keeps every value in its range, and every line's sum.
    """
    axes = tuple(range(rank))
    return axes, axes[-1:]


def in_its_way(observe: Observe, call: Call, offered: Mapping[str, Sequence[str]], *, binding: bool) -> Observation:
    """`observe(call)`, without blame for what the way alone rules out.

    `offered` has the framework's ways, each with regular expressions for the exceptions by which it declines.
    """
    if not call.way:
        return observe(call)
    if call.way not in offered or call.derivative:
        return Observation("unsupported", message=f"the adapter makes no such call as {call.way}")
    call = replace(forward_only(call) if call.way == NO_GRAD else call, infer=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as that a map falls back to a loop
        seen = observe(call)
        if seen.status != "raised":
            spoilt = call.way in MAPPED_AXIS and not _finite(seen) and not all(map(_finite, _others(observe, call)))
            return Observation("unsupported", message="another slice has no finite gradient") if spoilt else seen
        plain = observe(replace(call, way=""))
    if plain.status != "ok":
        return plain
    refusals = (*offered[call.way], *(() if binding else _USERS_REFUSALS.get(call.way, ())))
    if any(re.search(pattern, seen.message) for pattern in refusals):
        return Observation("unsupported", message=f"it does not allow {call.way}: {seen.message}")
    return seen


def _others(observe: Observe, call: Call) -> Iterator[Observation]:
    """The other slices as plain calls. Their cotangents are zero, but 0·inf would still reach a shared parameter."""
    name, x = next(iter(call.tensors.items()))
    assert x is not None
    zeros = tuple(dy and replace(dy, values=np.zeros_like(dy.values)) for dy in call.cotangents)
    for axes in flips(x.values.ndim):
        flipped = replace(x, values=np.flip(x.values, axes))
        yield observe(replace(call, way="", tensors={**call.tensors, name: flipped}, cotangents=zeros))


def _finite(seen: Observation) -> bool:
    return all(np.isfinite(dx.values).all() for dx in seen.gradients.values() if dx)
