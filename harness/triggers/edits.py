"""Change one thing about a case. The reference, and not the op's declaration, then says whether it is still valid."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Shape
from layerdiff.cases.generate.smaller import READABLE, tidied
from layerdiff.cases.model.case import CONTIGUOUS, LAYOUTS, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.cases.model.recipes import Recipe, literal, stored_data
from layerdiff.judge.filled_case import FilledCase, if_valid


def named(case: Case) -> dict[str, TensorSpec]:
    """Its tensors, cotangents and tangents, in the order of its specs."""
    cotangents = {f"dy{position or ''}": spec for position, spec in enumerate(case.cotangents) if spec}
    return {**case.tensors, **cotangents, **{f"the tangent of {name}": t for name, t in case.tangents.items()}}


def with_specs(case: Case, specs: Mapping[str, TensorSpec]) -> Case:
    names = iter(named(case))
    return case.map(lambda old: specs.get(next(names), old))


def holding(spec: TensorSpec, values: Values) -> TensorSpec:
    """With these values, in a recipe that an id can hold if they are few or all equal."""
    if values.size and (values == values.flat[0]).all():
        return replace(spec, recipe=Recipe("pick", (float(values.flat[0]),)))
    return tidied(replace(spec, recipe=literal(values) if values.size <= READABLE else stored_data(values)))


def relaid(spec: TensorSpec, layout: str = CONTIGUOUS) -> TensorSpec:
    """With the same values, unless the new layout repeats rows."""
    kept = holding(spec, spec.values().astype(float)) if spec.layout == "broadcast" else spec
    return replace(kept, layout=layout)


def reshaped(spec: TensorSpec, shape: Shape) -> TensorSpec:
    """Values that are listed are cut short, or repeated."""
    if shape == spec.shape:
        return spec
    layout = spec.layout if len(shape) >= LAYOUTS.get(spec.layout, len(spec.shape)) else CONTIGUOUS
    other = replace(spec, shape=shape, layout=layout)
    return holding(other, np.resize(spec.values().astype(float), shape)) if spec.recipe.explicit else other


def fitted(op: Op, case: Case) -> FilledCase | None:
    """With tangents and cotangents that fit its tensors. None if it is not valid.

    A probe uses these answers of the reference, which runs again only if the outputs have changed shape.
    """
    if (whole := with_tangents(case)) is None:
        return None
    tried = _valid(op, whole)
    if not any(whole.cotangents):
        return tried
    if (
        known := tried or _valid(op, replace(whole, differentiate=(), cotangents=(), derivative="", tangents={}))
    ) is None:
        return None
    outputs = known.expectation.first_order
    cotangents = tuple(
        reshaped(spec, outputs[position].shape) if spec and position in outputs else None
        for position, spec in enumerate(whole.cotangents)
    )
    return tried if cotangents == whole.cotangents else _valid(op, replace(whole, cotangents=cotangents))


def with_tangents(case: Case) -> Case | None:
    """It wants only gradients of tensors that it has. None if that leaves none of those that it wanted."""
    wanted = tuple(name for name in case.differentiate if name in case.tensors)
    ones = {name: TensorSpec(x.shape, x.dtype, Recipe("pick", (1.0,))) for name, x in case.tensors.items()}
    tangents = {n: reshaped(case.tangents.get(n, ones[n]), ones[n].shape) for n in wanted if case.derivative}
    return replace(case, differentiate=wanted, tangents=tangents) if wanted or not case.differentiate else None


def _valid(op: Op, case: Case) -> FilledCase | None:
    try:
        return if_valid(op, case) if op.admits(case) else None
    except (TypeError, LookupError, ArithmeticError):  # such as for the want of a required option
        return None


def without(case: Case, name: str) -> Case:
    """Without this option or tensor."""
    tensors = {key: spec for key, spec in case.tensors.items() if key != name}
    return replace(case, tensors=tensors, options={key: value for key, value in case.options.items() if key != name})


def shortened(op: Op, case: Case, old: int, new: int) -> FilledCase | None:
    """Axes of one length stay equal, and so do options of that length. A window that no longer fits is cut too."""
    return fitted(op, _resized(case, range(old, old + 1), range(old, old + 1), new)) or fitted(
        op, _resized(case, range(old, old + 1), range(new, sys.maxsize), new)
    )


def capped(op: Op, case: Case, most: int, long: int = 0) -> FilledCase | None:
    """With each axis and option cut to `most`, or only those that are at least `long`."""
    longer = range(max(long, most + 1), sys.maxsize)
    return fitted(op, _resized(case, longer, longer, most))


def grown(op: Op, case: Case) -> Iterator[FilledCase]:
    """With the first tensor a little longer in its last axis, its last two, or its last three."""
    name, spec = next(iter(case.tensors.items()))
    for more, count in itertools.product((1, 4), range(1, min(len(spec.shape), 3) + 1)):
        shape = (*spec.shape[:-count], *(length + more for length in spec.shape[-count:]))
        if other := fitted(op, with_specs(case, {name: reshaped(spec, shape)})):
            yield other


def _resized(case: Case, axes: range, options: range, new: int) -> Case:

    def cut(spec: TensorSpec) -> TensorSpec:
        return reshaped(spec, tuple(new if length in axes else length for length in spec.shape))

    def tensor(spec: TensorSpec) -> TensorSpec:
        spec = cut(spec)
        # Indices may point into the axis.
        if spec.dtype not in PRECISIONS and spec.size and new <= (values := spec.values()).max() < axes.stop - 1:
            return holding(spec, np.minimum(values, new - 1).astype(float))
        return spec

    def option(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(option, value))
        return new if type(value) is int and value in options else value

    tensors = {name: tensor(spec) for name, spec in case.tensors.items()}
    options_now = {name: option(value) for name, value in case.options.items()}
    return replace(
        case, tensors=tensors, options=options_now, cotangents=tuple(dy and cut(dy) for dy in case.cotangents)
    )
