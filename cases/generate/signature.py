"""A signature: a case without its values. One compilation serves every case of a signature."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Op
from layerdiff.cases.declare.draw import (
    LONG,
    MAX_WORK,
    MODEL_WORK,
    Choices,
    Discard,
    Draw,
    Narrowing,
    Pins,
    Regime,
    Shape,
    Size,
    Slot,
)
from layerdiff.cases.model.case import (
    FIRST,
    FORWARD_OVER_FORWARD,
    JVP,
    PLACEMENTS,
    SECOND_ORDER,
    Case,
    TensorSpec,
    coarsest,
)
from layerdiff.cases.model.dtypes import DOUBLE, FLOAT8, INTEGER, PRECISIONS, SINGLE, Precision
from layerdiff.cases.model.recipes import fill
from layerdiff.cases.model.ways import FORWARD_ONLY, kind_of

PARAMETERS = ("target", "weight", "bias", "mean", "variance", "share")  # the roles whose dtype is drawn apart
# Most signatures keep to the first device: that a fault is not the placement's takes a compilation to find out.
# Those with mixed dtypes mostly do not, since they are then compared with the first device, which covers both.
PLACED = {False: (*[FIRST] * 8, *PLACEMENTS), True: (*PLACEMENTS, *["other"] * 4)}
BY_ELEMENTS = 32  # differentiated elements, up to which forward over forward is drawn. Each takes a pass.
TRANSPOSED = 48  # elements of the outputs, up to which forward mode is held to the pullback. Each takes one of those.


@dataclass(frozen=True)
class Request:
    """What to draw."""

    op: Op
    dtype: str
    regime: Regime = "small"
    narrowing: Narrowing = Narrowing()  # noqa: RUF009 (it is frozen)
    partners: tuple[str, ...] = ()  # the dtypes that parameters may have in the mixed regime
    placed: bool = False  # whether cases may leave the first device
    longest: int = LONG[-1]  # of any axis
    size: Size | None = None  # in the model regime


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
    derivative: str = ""
    placement: str = FIRST
    compute: str = ""
    way: str = ""

    @property
    def precision(self) -> Precision:
        return coarsest({dtype for dtype in (*self.dtypes.values(), self.compute) if dtype in PRECISIONS})

    @property
    def domains(self) -> Domains:
        return self.request.op.domains_of({slot.name: slot.shape for slot in self.slots}, self.options)

    def with_choices(self, choices: Choices) -> Signature:
        """The signature that these choices make. Raises Discard if they make none."""
        return outline(build(self.request, self.pins, lambda name, count: 0, choices)).called(self.way)

    def case(
        self,
        tensors: Mapping[str, TensorSpec],
        cotangents: tuple[TensorSpec | None, ...],
        tangents: Mapping[str, TensorSpec],
    ) -> Case:
        how = self.derivative, tangents, self.placement, self.compute, self.way
        return Case(self.request.op.name, tensors, self.options, self.differentiate, cotangents, *how)

    def called(self, way: str) -> Signature:
        return replace(self, way=way, differentiate=() if kind_of(way) in FORWARD_ONLY else self.differentiate)


def build(request: Request, pins: Pins, pick: Callable[[str, int], int], replay: Choices) -> Signature:
    """Run the op's declaration. The cotangents are left to `outline`, which is dearer."""
    op = request.op
    d = Draw(
        op.definition.options, request.regime, request.narrowing, pins, pick, replay, request.longest, request.size
    )
    higher = request.regime in ("jvp", "second_order")
    # Under other options the pullback is not the derivative. Forward mode is then held to it, and it has no Hessian.
    transposed = request.regime == "jvp" and op.derivative_under and d.choice("any gradient", (False, True, True))
    if higher and not transposed:
        d.options = {k: v for k, v in op.derivative_under.items() if request.narrowing.allows(k)} | d.options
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
    if higher:  # as for a gradient penalty
        subsets += [tuple(names[:1])] * 3 * len(names)
    differentiate = d.choice("gradients", subsets) if len(names) > 1 else tuple(names)
    # float8 mostly serves inference, and many functions that take it have no backward pass in it.
    if names and request.dtype in FLOAT8 and not higher and not d.choice("a backward pass", (False, True)):
        differentiate = ()
    defaults = op.definition.options
    options = {name: value for name, value in d.options.items() if not _same(value, defaults[name])}
    derivative = compute = ""
    if higher:
        d.require(differentiate and op.certified and not op.draws(options), "it has no derivative to compare")
        d.require(transposed or op.derives(options), "its pullback is not its derivative")
        few = sum(math.prod(slot.shape) for slot in slots if slot.name in differentiate) <= BY_ELEMENTS
        kinds = (*SECOND_ORDER, FORWARD_OVER_FORWARD) if few else SECOND_ORDER[:-1]  # twice, as few signatures can
        derivative = JVP if request.regime == "jvp" else d.choice("the second derivative", kinds)
    if request.regime == "autocast":
        narrow = [dtype for dtype in (request.dtype, *request.partners) if PRECISIONS[dtype].narrow]
        d.require(narrow and not op.discrete, "mixed precision needs a 16-bit dtype")
        compute = d.choice("the compute dtype", narrow)
    placement = d.choice("placement", PLACED[request.regime == "mixed"]) if request.placed else FIRST
    return Signature(
        request, slots, dtypes, options, differentiate, (), pins, d.choices, derivative, placement, compute
    )


def outline(signature: Signature) -> Signature:
    """Add the cotangents' shapes, by running the reference. That also proves the signature valid."""
    op = signature.request.op
    if op.outline:
        cotangents = op.outline(signature)
        return replace(signature, cotangents=() if signature.derivative == JVP else cotangents)
    outputs = output_shapes(op, signature.slots, signature.options)
    most = MODEL_WORK if signature.request.size else MAX_WORK
    if max(map(math.prod, outputs)) > most and not signature.pins.shapes:
        raise Discard("the case is too large")
    if signature.derivative == JVP and not op.derives(signature.options) and sum(map(math.prod, outputs)) > TRANSPOSED:
        raise Discard("the case is too large")
    inert = [op.outputs.index(name) for name in (*op.state, *op.positions)]
    shapes = (None if i in inert or op.discrete else shape for i, shape in enumerate(outputs))
    return replace(signature, cotangents=() if signature.derivative == JVP else tuple(shapes))


def output_shapes(op: Op, slots: Sequence[Slot], options: Mapping[str, Any]) -> list[Shape]:
    """Raises Discard if the reference refuses these tensors and options."""
    kinds = {"index": int, "keep": bool}
    tensors: dict[str, Any] = {
        slot.name: np.full(slot.shape, slot.role != "index", kinds.get(slot.role, float)) for slot in slots
    }
    try:
        for name, domain in op.domains_of({slot.name: slot.shape for slot in slots}, options).items():
            tensors[name] = fill(domain.tame, tensors[name].shape).astype(tensors[name].dtype)
        y, _ = op.definition.function(**tensors, **options)
    except ValueError as error:
        raise Discard(str(error)) from None
    return [np.shape(part) for part in (y if isinstance(y, tuple) else (y,))]


def _dtypes(d: Draw, request: Request, slots: tuple[Slot, ...]) -> dict[str, str]:
    data = parameter = request.dtype
    apart: dict[str, str] = {}
    if request.regime == "integer":
        domains = request.op.domains_of({slot.name: slot.shape for slot in slots}, d.options)
        d.require(slots[0].role == "data" and slots[0].name not in domains, "its first input cannot be any integer")
        data = parameter = SINGLE.name
    elif request.regime == "mixed":
        others = [slot.name for slot in slots[1:] if slot.role in (*PARAMETERS, "data") and not slot.dtype]
        usual = any(slot.role in PARAMETERS for slot in slots)
        d.require(usual or (others and slots[0].role == "data"), "the op has only one tensor of floats")
        partner = d.choice("the parameters' dtype", request.partners)
        # A rule of promotion may overlook any one tensor.
        lone = d.choice("the tensor whose dtype is apart", [""] * usual * (len(others) or 1) + others)
        parameter, apart = (data, {lone: partner}) if lone else (partner, {})
    elif request.regime == "autocast":
        parameter = SINGLE.name
    fixed = {"index": "int64", "keep": "bool"}
    dtypes = {slot.name: fixed.get(slot.role, parameter if slot.role in PARAMETERS else data) for slot in slots}
    for slot in slots:  # in float64 nothing stays narrower, or the case would be held to that precision
        if slot.dtype:
            dtypes[slot.name] = data if data == DOUBLE.name and slot.dtype in PRECISIONS else slot.dtype
    if data in FLOAT8:
        dtypes |= {name: SINGLE.name for name in request.op.unquantized if name in dtypes}
    if request.regime == "integer":
        dtypes[slots[0].name] = INTEGER
    return dtypes | apart


def _same(value: Any, default: Any) -> bool:
    return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)
