"""The backward pass of a trace, one operation at a time, from the values on its shelf."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ...models.shelf import Read
from ...models.trace import Trace
from ...models.underived import gradient_of
from ..passes import UNDERIVED
from ..tensors import from_jax
from .primitives import Computation

_UNDERIVED = (*UNDERIVED, "^Linearization failed")  # the last is a Pallas kernel's


@dataclass(frozen=True, eq=False)
class Constant:
    """It depends on no input or weight, and is a value of the trace only once an operation reads it."""

    read: Read
    is_small: bool = False  # a literal, a filler or a key, which an operation's function holds itself
    drawn: bool = False  # whether it depends on random bits


Slot = int | Constant


@dataclass(frozen=True)
class Applied:
    """An operation, with all its operands."""

    computation: Computation
    operands: tuple[Slot, ...]
    results: tuple[int, ...]
    maker: tuple[str, str]  # the library and the class of the innermost module


def array_of(trace: Trace, slot: Slot) -> Any:
    if isinstance(slot, Constant):
        return slot.read()
    value = trace.values[slot]
    return value.read().astype(jnp.dtype(value.dtype), copy=False)


def from_inputs(trace: Trace) -> set[int]:
    """The values that depend on the model's inputs."""
    found = {n for n, value in enumerate(trace.values) if value.role == "input"}
    for one in trace.operations:
        found.update(() if found.isdisjoint(one.operands) else one.results)
    return found


def pull(trace: Trace, applied: Sequence[Applied], cotangents: Mapping[int, Any]) -> None:
    varying = _varying(trace, applied)
    pending = {n: np.asarray(dy).astype(jnp.dtype(trace.values[n].dtype)) for n, dy in cotangents.items()}

    def settle(number: int) -> Any:
        if trace.values[number].is_float:
            trace.cotangents[number] = trace.shelf.keep(from_jax(pending[number]).values)
        return pending.pop(number)

    readers = Counter([*trace.outputs.values(), *(number for one in trace.operations for number in {*one.operands})])
    for position, step in reversed(list(enumerate(applied))):
        reached = {place: settle(number) for place, number in enumerate(step.results) if number in pending}
        shares = {}
        with gradient_of(trace, position):
            shares = _pulled(trace, step, reached, varying)
        for number, dx in shares.items():
            if readers[number] > 1 and trace.values[number].is_float:
                trace.shares[position, number] = trace.shelf.keep(from_jax(dx).values)
            _add(pending, number, dx)
    for number in list(pending):
        settle(number)


def _pulled(trace: Trace, step: Applied, reached: Mapping[int, Any], varying: set[Slot]) -> dict[int, Any]:
    wanted = {place: slot for place, slot in enumerate(step.operands) if isinstance(slot, int) and slot in varying}
    if not reached or not wanted or step.computation.name == "stop_gradient":
        return {}
    try:
        found = step.computation.backward([array_of(trace, x) for x in step.operands], reached, list(wanted))
    except Exception as error:
        if step.computation.opaque and any(re.search(pattern, str(error)) for pattern in _UNDERIVED):
            return {}  # the rest of the model still has gradients
        raise
    sums: dict[int, Any] = {}
    for number, dx in zip(wanted.values(), found, strict=True):
        _add(sums, number, dx)
    return sums


def _add(sums: dict[int, Any], number: int, dx: Any) -> None:
    with np.errstate(all="ignore"):
        sums[number] = np.asarray(sums[number] + dx) if number in sums else dx


def _varying(trace: Trace, applied: Sequence[Applied]) -> set[Slot]:
    """The values that have a derivative with respect to an input or a parameter."""
    inexact = {n for n, value in enumerate(trace.values) if jnp.issubdtype(jnp.dtype(value.dtype), jnp.inexact)}
    varying: set[Slot] = {n for n in inexact if trace.values[n].role in ("input", "parameter")}
    for step in applied:
        if step.computation.name != "stop_gradient" and not varying.isdisjoint(step.operands):
            varying.update(inexact.intersection(step.results))
    return varying
