"""A signature: a case without its values. One compilation serves every case of a signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .case import coarsest
from .catalogue import Domains, Op
from .draw import MAX_WORK, Choices, Discard, Draw, Narrowing, Pins, Regime, Shape, Slot
from .dtypes import INTEGER, PRECISIONS, Precision
from .recipes import fill

PARAMETERS = ("target", "weight", "bias", "mean", "variance", "share")  # the roles whose dtype is drawn apart


@dataclass(frozen=True)
class Request:
    """What to draw."""

    op: Op
    dtype: str
    regime: Regime = "small"
    narrowing: Narrowing = Narrowing()  # noqa: RUF009 (it is frozen)
    partners: tuple[str, ...] = ()  # the dtypes that parameters may have in the mixed regime


@dataclass(frozen=True)
class Signature:
    request: Request
    slots: tuple[Slot, ...]
    dtypes: Mapping[str, str]
    options: Mapping[str, Any]  # those that differ from the defaults
    differentiate: tuple[str, ...]
    cotangents: tuple[Shape | None, ...]
    pins: Pins
    choices: Choices

    @property
    def precision(self) -> Precision:
        return coarsest({dtype for dtype in self.dtypes.values() if dtype in PRECISIONS})

    @property
    def domains(self) -> Domains:
        return self.request.op.domains_of({slot.name: slot.shape for slot in self.slots}, self.options)

    def with_choices(self, choices: Choices) -> Signature:
        """The signature that these choices make. Raises Discard if they make none."""
        return outline(build(self.request, self.pins, lambda name, count: 0, choices))


def build(request: Request, pins: Pins, pick: Callable[[str, int], int], replay: Choices) -> Signature:
    """Run the op's declaration. The cotangents are left to `outline`, which is dearer."""
    op = request.op
    d = Draw(op.definition.options, request.regime, request.narrowing, pins, pick, replay)
    try:
        op.declaration(d)
    except ValueError as error:  # a pinned option that the op cannot take
        raise Discard(str(error)) from None
    slots = tuple(d.slots[name] for name in op.definition.tensors if name in d.slots)
    dtypes = _dtypes(d, request, slots)
    names = [slot.name for slot in slots if dtypes[slot.name] in PRECISIONS and slot.name not in op.constant]
    if request.narrowing.gradients is not None:
        names = [name for name in names if name in request.narrowing.gradients]
    # Kernels take other paths when only some gradients are wanted.
    subsets = [tuple(names)] * (3 * len(names) or 1) + [(name,) for name in names]
    differentiate = d.choice("gradients", subsets) if len(names) > 1 else tuple(names)
    defaults = op.definition.options
    options = {name: value for name, value in d.options.items() if not _same(value, defaults[name])}
    return Signature(request, slots, dtypes, options, differentiate, (), pins, d.choices)


def outline(signature: Signature) -> Signature:
    """Add the cotangents' shapes, by running the reference. That also proves the signature valid."""
    op = signature.request.op
    kinds = {"index": int, "keep": bool}
    tensors: dict[str, Any] = {
        slot.name: np.full(slot.shape, slot.role != "index", kinds.get(slot.role, float)) for slot in signature.slots
    }
    try:
        for name, domain in signature.domains.items():
            tensors[name] = fill(domain.tame, tensors[name].shape).astype(tensors[name].dtype)
        y, _ = op.definition.function(**tensors, **signature.options)
    except ValueError as error:
        raise Discard(str(error)) from None
    outputs = y if isinstance(y, tuple) else (y,)
    if max(map(np.size, outputs)) > MAX_WORK and not signature.pins.shapes:
        raise Discard("the case is too large")
    inert = [op.outputs.index(name) for name in (*op.state, *op.positions)]
    shapes = (None if i in inert or op.discrete else np.shape(y) for i, y in enumerate(outputs))
    return replace(signature, cotangents=tuple(shapes))


def _dtypes(d: Draw, request: Request, slots: tuple[Slot, ...]) -> dict[str, str]:
    data = parameter = request.dtype
    if request.regime == "integer":
        domains = request.op.domains_of({slot.name: slot.shape for slot in slots}, d.options)
        d.require(slots[0].role == "data" and slots[0].name not in domains, "its first input cannot be any integer")
        data = parameter = "float32"
    elif request.regime == "mixed":
        d.require(any(slot.role in PARAMETERS for slot in slots), "the op has no parameters")
        parameter = d.choice("the parameters' dtype", request.partners)
    fixed = {"index": "int64", "keep": "bool"}
    dtypes = {slot.name: fixed.get(slot.role, parameter if slot.role in PARAMETERS else data) for slot in slots}
    if request.regime == "integer":
        dtypes[slots[0].name] = INTEGER
    return dtypes


def _same(value: Any, default: Any) -> bool:
    return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)
