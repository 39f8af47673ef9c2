"""Python source that makes a case's tensors with NumPy alone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, Precision, Values
from layerdiff.cases.model.recipes import Recipe, padded

from .smaller import READABLE, shortest


def number_source(value: float) -> str:
    return repr(value) if math.isfinite(value) else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")


def tensor_source(name: str, spec: TensorSpec, values: Values) -> list[str]:
    """Lines that leave exactly these values in `name`. NumPy has no bfloat16 or float8, so float32 holds those."""
    dtype = "bool" if values.dtype == bool else f"np.{values.dtype.name}"
    if not spec.size:
        return [f"{name} = np.zeros({spec.shape}, {dtype})"]
    if spec.size > 1 and values.tobytes() == values.flat[0].tobytes() * spec.size:
        return [f"{name} = np.full({spec.shape}, {_nested(np.asarray(values.flat[0]))}, {dtype})"]
    written = spec.size <= READABLE or spec.recipe.explicit
    if written or values.tobytes() != spec.values().tobytes():
        return [f"{name} = np.array({_nested(values)}, {dtype})"]
    lines = list(_recipe(name, spec.recipe, spec.shape))
    if spec.layout == "broadcast":
        lines.append(f"{name}[:] = {name}[:1]")
    precision = PRECISIONS.get(spec.dtype, DOUBLE)
    held_in_single = precision.narrow and precision.storage is np.float32
    single = ".astype(np.float32)" if precision.narrow and not held_in_single else ""  # as `round_to` rounds twice
    lines.append(f"{name} = {name}{single}.astype({dtype})")
    if precision.stores_only:
        lines += _to_float8(name, precision)
    elif held_in_single:
        bits = f"{name}.view(np.uint32)"
        lines.append(f"{name} = (({bits} + 0x7FFF + ({bits} >> 16 & 1)) >> 16 << 16).view(np.float32)  # to bfloat16")
    return lines


def _to_float8(name: str, precision: Precision) -> list[str]:
    top, lowest = precision.largest, math.frexp(precision.tiny)[1]
    limited = (
        f"np.where(abs({name}) > {top}, np.copysign(np.inf, {name}), {name})"
        if precision.infinite
        else f"{name}.clip(-{top}, {top})"
    )
    return [
        f"step = 2.0 ** (np.maximum(np.frexp({name})[1], {lowest}) - {precision.digits})",
        f"{name} = np.rint({name} / step) * step",
        f"{name} = {limited}.astype(np.float32)  # to {precision.name}",
    ]


def _nested(values: Values) -> str:
    if values.ndim:
        return f"[{', '.join(_nested(np.asarray(row)) for row in values)}]"
    if values.dtype.kind != "f":
        return repr(values.item())
    return number_source(shortest(values.item(), values.dtype.name))


def _recipe(name: str, recipe: Recipe, shape: tuple[int, ...]) -> Iterator[str]:
    """Mirrors `recipes.fill`, whose uniform numbers are those of `Generator.random`."""
    if recipe.period and shape[0] > recipe.period:
        yield from _recipe(name, recipe, (recipe.period, *shape[1:]))
        yield f"{name} = {name}[np.arange({shape[0]}) % {recipe.period}]"
        return
    uniform = f"rng.random({shape})"

    def pick(choices: Iterable[float]) -> str:
        numbers = [number_source(float(choice)) for choice in choices]
        return f"np.array([{', '.join(numbers)}])[({uniform} * {len(numbers)}).astype(int)]"

    yield f"rng = np.random.default_rng({recipe.seed})"
    if recipe.kind == "pick":
        yield f"{name} = {pick(recipe.arguments)}"
    else:
        a, b = recipe.arguments
        start, width = number_source(a), number_source(b - a)
        values = {
            "normal": f"{start} + {number_source(b)} * ((sum({uniform} for _ in range(4)) - 2) * np.sqrt(3))",
            "uniform": f"{start} + {width} * {uniform}",
            "integers": f"{start} + np.floor({number_source(b - a + 1)} * {uniform})",
            "binades": f"np.ldexp({pick((-1, 1))} * (1 + {uniform}), {start} + ({width} * {uniform}).astype(int))",
        }
        yield f"{name} = {values[recipe.kind]}"
    if recipe.flat is not None:
        yield f"{name}[:] = {name}.take([0], axis={recipe.flat % len(shape)})"
    if recipe.sprinkle:
        yield f"{name} = np.where({uniform} < {number_source(recipe.share)}, {pick(recipe.sprinkle)}, {name})"
        if recipe.line is not None:
            index = [":" if axis == recipe.line % len(shape) else str(recipe.seed % n) for axis, n in enumerate(shape)]
            if recipe.padding:
                *before, part = padded(recipe, shape)
                index = [":"] * len(before) + [f"{part.start}:{part.stop}"]
            yield f"{name}[{', '.join(index)}] = {number_source(recipe.sprinkle[0])}"
    if recipe.total is not None:
        axis = recipe.total % len(shape)
        yield f"lines = np.moveaxis({name}, {axis}, -1).reshape(-1, {shape[axis]}).copy()"
        yield "empty = np.flatnonzero(~lines.any(axis=1))"
        yield f"lines[empty, ({recipe.seed} + 7 * empty) % {shape[axis]}] = 1"
        yield "import math"
        yield "lines /= np.array([[math.fsum(line)] for line in lines])"
        yield f"{name} = np.moveaxis(lines.reshape(np.moveaxis({name}, {axis}, -1).shape), -1, {axis}).copy()"
