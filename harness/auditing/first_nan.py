"""Trace a NaN or an infinity in a model's outputs or gradients back to the layer that made it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.models.layers import Layer

from .baseline import Baseline
from .magnitudes import widened


@dataclass(frozen=True)
class FirstNan:
    layer: Layer
    stage: str
    index: tuple[int, ...]
    got: float
    wide: float | None  # that element in the wider dtype
    given: str = ""  # the input or weight that held one already


def first_nan(baseline: Baseline, layers: Sequence[Layer]) -> FirstNan | None:
    """One that reaches no output and no gradient, as the -inf of a mask does not, is no matter."""
    return _in_forward_pass(baseline, layers) or _in_backward_pass(baseline, layers)


def _in_forward_pass(baseline: Baseline, layers: Sequence[Layer]) -> FirstNan | None:
    trace = baseline.trace
    makers = {value: position for position, one in enumerate(trace.operations) for value in one.results}

    @functools.cache
    def spoilt(number: int) -> bool:
        if not trace.values[number].is_float or np.isfinite(x := widened(trace.values[number].read())).all():
            return False
        return bool(_unmeant(x, baseline.value(number), lambda: _is_masking(baseline, makers.get(number))).any())

    number = next(filter(spoilt, trace.outputs.values()), None)
    while number in makers and (before := list(filter(spoilt, trace.operations[makers[number]].operands))):
        last, number = number, min(before, key=lambda value: makers.get(value, -1))
        if number not in makers:
            value = trace.values[number]
            return _found(baseline, layers, makers[last], "forward", last, value.name or f"a {value.role}")
    return _found(baseline, layers, makers[number], "forward", number) if number in makers else None


def _in_backward_pass(baseline: Baseline, layers: Sequence[Layer]) -> FirstNan | None:
    trace = baseline.trace

    @functools.cache
    def spoilt(number: int) -> bool:
        return number in trace.cotangents and not np.isfinite(widened(trace.cotangents[number]())).all()

    ends = (n for n, value in enumerate(trace.values) if value.role != "result")
    number = next(filter(spoilt, sorted(ends, key=lambda n: trace.values[n].size)), None)
    while number is not None:
        readers = [position for position, one in enumerate(trace.operations) if number in one.operands]
        later = [value for position in readers for value in trace.operations[position].results if spoilt(value)]
        if not later:
            reached = [n for n in readers if any(value in trace.cotangents for value in trace.operations[n].results)]
            shown = (n for n in reached if (read := trace.shares.get((n, number))) and not np.isfinite(read()).all())
            working = [n for n in reached if not trace.operations[n].moves and (n, number) not in trace.shares]
            return _found(baseline, layers, next(shown, (working or readers or [0])[0]), "gradient", number)
        number = max(later)
    return None


def _unmeant(x: Values, wide: Values | None, is_masking: Callable[[], bool]) -> Values:
    """NaN never is meant. -inf is, where a mask puts it or the wider dtype has a mask's number."""
    if is_masking():
        return np.asarray(np.isnan(x) | (x == np.inf))
    return np.asarray(~np.isfinite(x) & ~((x == -np.inf) & (False if wide is None else wide == -np.inf)))


def _is_masking(baseline: Baseline, position: int | None) -> bool:
    """Whether its -inf comes from outside, from a constant, or from the sum with a mask."""
    if position is None:
        return True
    trace = baseline.trace
    operands = [trace.values[number] for number in trace.operations[position].operands]
    floats = [value for value in operands if value.is_float]
    lowest = (float(widened(value.read()).min(initial=0)) for value in floats)
    return (
        len(floats) < len(operands)
        or not floats
        or any(low <= _mask_in(value.dtype) for low, value in zip(lowest, floats, strict=True))
    )


def _mask_in(dtype: str) -> float:
    return max(-0.99 * PRECISIONS[dtype].largest, -0.99e9)


def _found(
    baseline: Baseline, layers: Sequence[Layer], position: int, stage: str, number: int, given: str = ""
) -> FirstNan | None:
    trace = baseline.trace
    if (
        layer := next((one for one in layers if one.operations.stop > position), layers[-1] if layers else None)
    ) is None:
        return None
    ends = layer.outputs if stage == "forward" else layer.inputs
    read = (lambda n: trace.values[n].read()) if stage == "forward" else (lambda n: trace.cotangents[n]())
    known = [n for n in ends if trace.values[n].is_float and (stage == "forward" or n in trace.cotangents)]
    number = number if number in known else next((n for n in known if not np.isfinite(read(n)).all()), number)
    x, wide = read(number), baseline.value(number) if stage == "forward" else baseline.cotangent(number)
    worst = np.where(np.isfinite(x), 0, np.where(x == -np.inf, 1, 2))
    index = tuple(map(int, np.unravel_index(worst.argmax(), x.shape)))
    return FirstNan(layer, stage, index, float(x[index]), None if wide is None else float(wide[index]), given)
