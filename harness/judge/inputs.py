"""A case's values as arrays: those that a framework gets, and the same in the reference's dtype."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from layerdiff.adapters.call import Call, Stage, Tensor
from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.model.case import CONTIGUOUS, JVP, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Precision, Values
from layerdiff.numerics.masks import anywhere

UNIT_SIZE = 8.0  # the largest size of an input that is drawn at unit scale
MASK = (-1.01e9, -0.99e9)  # -1e9 in any dtype, which like -inf masks a logit
LARGE = 20_000  # elements in a case whose trials are dear, and that is worth the way to a GPU


class Inputs:
    """`arrays`, one for each of the case's specs, take the place of the case's own values."""

    def __init__(self, op: Op, case: Case, precision: Precision | None = None, arrays: Sequence[Values] = ()) -> None:
        self.op, self.case = op, case
        self.precision = precision or case.precision
        self.options = op.complete(case.options)
        drawn = iter(arrays or [spec.values() for spec in case.specs]).__next__
        self.stored = {name: drawn() for name in case.tensors}
        # Long double has no fast matrix product. Where its range is not needed, a large case does without its digits.
        # A user's reference keeps them, since the bounds do not know its own error.
        hasty = op.certified and case.size >= LARGE
        hasty = hasty and all(np.abs(x).max(initial=0) <= UNIT_SIZE for x in self.stored.values())
        self.extended = any(PRECISIONS[dtype].double for dtype in case.floats) and not hasty and not op.program
        wide = np.longdouble if self.extended else np.float64
        exact = {name for name, x in self.stored.items() if name in op.definition.indices or x.dtype == bool}
        self.tensors = {name: x if name in exact else x.astype(wide) for name, x in self.stored.items()}
        self.undefined = dict(op.undefined(self.tensors, self.options)) if op.undefined else {}
        for item, lost in op.unresolved(self.tensors, self.options, self.precision).items() if op.unresolved else ():
            self.undefined[item] = self.undefined.get(item, False) | lost
        self.stored_cotangents = [
            self._cotangent(i, dy, drawn()) if dy else None for i, dy in enumerate(case.cotangents)
        ]
        self.cotangents = [None if dy is None else dy.values.astype(wide) for dy in self.stored_cotangents]
        self.stored_tangents = {name: drawn() for name in case.tangents}
        self.tangents = {name: t.astype(wide) for name, t in self.stored_tangents.items()}

    def call(self, api: str, infer: bool = False) -> Call:
        tensors = {
            name: Tensor(self.stored[name], spec.dtype, spec.layout) if (spec := self.case.tensors.get(name)) else None
            for name in self.op.definition.tensors
        }
        case = self.case
        tangents = {name: Tensor(self.stored_tangents[name], t.dtype, t.layout) for name, t in case.tangents.items()}
        passes = (case.differentiate, tuple(self.stored_cotangents), case.derivative, tangents)
        return Call(
            self.op.name, api, tensors, self.options, *passes, case.placement, case.compute, infer, way=case.way
        )

    def of_call(self, case: Case) -> Inputs:
        """The same values in another kind of call, or in other layouts."""
        other = copy.copy(self)
        pairs = enumerate(zip(self.stored_cotangents, case.cotangents, strict=True))
        other.case = case
        other.stored_cotangents = [
            self._cotangent(i, spec, dy.values) if dy and spec else None for i, (dy, spec) in pairs
        ]
        return other

    def stage(self, item: Item) -> Stage:
        if self.case.derivative:
            return "jvp" if self.case.derivative == JVP else "second_order"
        return "gradient" if isinstance(item, str) else "forward"

    @cached_property
    def floats(self) -> Mapping[str, Values]:
        return {name: x for name, x in self.tensors.items() if x.dtype.kind == "f"}

    @cached_property
    def period(self) -> int:
        """After how many rows the values repeat, if they do."""
        return max((spec.recipe.period for spec in self.case.specs if spec.size >= LARGE), default=0)

    @cached_property
    def lowest_masks(self) -> Mapping[str, Values]:
        """Where logits hold the dtype's most negative number."""
        masks = {name: x == -self.precision.largest for name, x in self.floats.items() if name in self.op.logits}
        return {name: mask for name, mask in masks.items() if anywhere(mask)}

    @cached_property
    def sizes(self) -> Values:
        """The largest size in each input and cotangent, masks aside. NaN if it holds one."""
        varied = [self.size_of(name) for name in self.floats if name not in self.op.shown]
        return np.array([*varied, *(_size(x) for x in (*self.cotangents, *self.tangents.values()) if x is not None)])

    def size_of(self, name: str) -> Values:
        x = self.floats[name]
        return _size(_unmasked(x, self.precision) if name in self.op.logits else x)

    def _cotangent(self, index: int, spec: TensorSpec, values: Values) -> Tensor:
        if index in self.undefined and self.undefined[index].any():
            # An output with no answer has no derivative, so nothing may be pulled back through it.
            return Tensor(np.where(self.undefined[index], values.dtype.type(0), values), spec.dtype, CONTIGUOUS)
        return Tensor(values, spec.dtype, spec.layout)


def _size(x: Values) -> Values:
    return np.asarray(np.maximum(x.max(initial=0), -x.min(initial=0)))


def _unmasked(x: Values, precision: Precision) -> Values:
    return np.where((x == -np.inf) | (x == -precision.largest) | ((x >= MASK[0]) & (x <= MASK[1])), 0, x)
