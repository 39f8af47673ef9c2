"""Cases that are simpler than a given one, boldest first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from layerdiff.cases.declare.draw import Choices, Shape
from layerdiff.cases.model.case import CONTIGUOUS, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values, round_to
from layerdiff.cases.model.recipes import Recipe, StoredData, literal, stored_data

from .signature import Signature
from .themes import dress

READABLE = 48  # a tensor of up to this many elements is written out in the case


def smaller_choices(choices: Choices) -> Iterator[Choices]:
    shapes = {name: value for name, value in choices.items() if isinstance(value, tuple)}
    picks = {name: 0 for name, value in choices.items() if isinstance(value, int)}
    longest = max((size for shape in shapes.values() for size in shape), default=1)

    def capped(cap: int, keep: int = -1) -> dict[str, Shape]:
        return {name: tuple(n if n == keep else min(n, cap) for n in shape) for name, shape in shapes.items()}

    if longest <= 256:
        yield {**picks, **capped(1)}
        yield {**picks, **capped(2)}
    for name, shape in list(shapes.items())[:1]:
        if len(shape) > 1:  # one row, which `refitted` cuts around the wrong element
            yield {**choices, **capped(1), name: (*[1] * (len(shape) - 1), shape[-1])}
    yield {**picks, **capped(1, keep=longest)}
    yield {**choices, **capped(1, keep=longest)}
    yield {**choices, **capped(2)}
    yield {**choices, **picks}
    axes = sorted(
        ((name, axis) for name in shapes for axis in range(len(shapes[name]))), key=lambda a: -shapes[a[0]][a[1]]
    )

    def resized(name: str, axis: int, *sizes: int) -> Choices:
        return {**choices, name: (*shapes[name][:axis], *sizes, *shapes[name][axis + 1 :])}

    for name, axis in axes:
        size = shapes[name][axis]
        for smaller in sorted({1, 2, size // 8, size // 2}):
            if 0 < smaller < size:
                yield resized(name, axis, smaller)
    for name in picks:
        yield {**choices, name: 0}
    for name, shape in shapes.items():
        if " axis " not in name and 1 in shape:
            yield {**choices, name: tuple(size for size in shape if size != 1) or (1,)}
            yield resized(name, shape.index(1)) if len(shape) > 1 else choices
    for name, axis in axes:
        size = shapes[name][axis]
        if size > 2:
            yield resized(name, axis, size * 3 // 4)
        if 4 < size <= 16:
            yield resized(name, axis, size - 1)


def refitted(case: Case, signature: Signature, focus: Mapping[Shape, Shape]) -> Iterator[Case]:
    """The case's values in a smaller signature: cut around the wrong element, cut from either end, or drawn again.

    `focus` gives the wrong element's index, for the shape of the result that it is in.
    """
    fresh = dress(signature, 0, 0)
    slots = {slot.name: slot for slot in signature.slots}
    for way in ("focus", 1, "tail", 2, "head", 3):

        def fit(old: TensorSpec | None, new: TensorSpec, name: str = "", way: str | int = way) -> TensorSpec:
            if old is None or old.dtype != new.dtype:
                return new
            layout = old.layout if len(new.shape) == len(old.shape) else CONTIGUOUS
            recipe = old.recipe
            if isinstance(way, int) and not recipe.explicit:
                recipe = replace(recipe, seed=recipe.seed + way)
            elif recipe.explicit or (new.size <= READABLE and new.shape != old.shape):
                keep = stored_data if isinstance(recipe, StoredData) and new.size > READABLE else literal
                recipe = keep(_cut(old.values(), new.shape, way, focus))
            spec = TensorSpec(new.shape, new.dtype, recipe, layout)
            if name and slots[name].role == "index" and name not in signature.domains:
                indices = spec.values()
                valid = ((indices >= 0) & (indices < slots[name].choices)) | (indices == slots[name].special)
                if not valid.all():
                    inside = literal(np.where(valid, indices, indices % slots[name].choices))
                    return replace(spec, recipe=inside) if new.size <= READABLE else new
            domain = signature.domains.get(name)
            inside_domain = not domain or domain.holds(spec.values(), PRECISIONS.get(spec.dtype, case.precision))
            return spec if inside_domain else new

        tensors = {name: fit(case.tensors.get(name), new, name) for name, new in fresh.tensors.items()}
        cotangents = tuple(new and fit(old, new) for old, new in zip(case.cotangents, fresh.cotangents, strict=True))
        tangents = {name: fit(case.tangents.get(name), new) for name, new in fresh.tangents.items()}
        yield replace(fresh, tensors=tensors, cotangents=cotangents, tangents=tangents)


def plainer(spec: TensorSpec) -> Iterator[TensorSpec]:
    """The same tensor with a simpler layout or rounder values."""
    if spec.layout != CONTIGUOUS:
        yield replace(spec, layout=CONTIGUOUS)
    if spec.dtype not in PRECISIONS or not spec.size:
        return
    values = spec.values().astype(np.float64)
    for constant in (1.0, _digits(values.flat[0], 1)):
        if np.isfinite(constant):
            yield replace(spec, recipe=Recipe("pick", (constant,)))
    if spec.size <= READABLE:
        for digits in (1, 2, 3, 5):
            yield replace(spec, recipe=Recipe("literal", tuple(_digits(value, digits) for value in values.flat)))


def shortest(value: float, dtype: str) -> float:
    """The number with the fewest digits that is the same value in this dtype."""
    if not np.isfinite(value):
        return float(value)
    exact = round_to(np.array(value), dtype)
    candidates = (_digits(value, digits) for digits in range(max(1, min(len(f"{abs(value):.0f}"), 5)), 18))
    return next(number for number in candidates if round_to(np.array(number), dtype) == exact)


def tidied(spec: TensorSpec) -> TensorSpec:
    """The same values, in the fewest characters."""
    if spec.recipe.kind != "literal" or spec.dtype not in PRECISIONS:
        return spec
    return replace(spec, recipe=Recipe("literal", tuple(shortest(v, spec.dtype) for v in spec.recipe.arguments)))


def _digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _cut(values: Values, shape: Shape, way: str | int, focus: Mapping[Shape, Shape]) -> Values:
    padded = (1,) * (values.ndim - len(shape)) + shape
    fits = len(padded) == values.ndim and all(new <= old for new, old in zip(padded, values.shape, strict=True))
    if values.size == np.prod(shape) or not fits:
        return np.resize(values, shape)
    by_length = {size: i for around, index in focus.items() for size, i in zip(around, index, strict=True)}
    centres = focus.get(values.shape) or [by_length.get(size, 0) for size in values.shape]
    cuts = []
    for old, new, centre in zip(values.shape, padded, centres, strict=True):
        start = min(centre, old - new) if way == "focus" else old - new if way == "tail" else 0
        cuts.append(slice(start, start + new))
    return values[tuple(cuts)].reshape(shape)
