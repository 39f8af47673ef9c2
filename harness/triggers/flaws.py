"""What a common flaw of arithmetic would do to a case, by running the op's formula with it.

Whether rounding or overflow shows depends on lengths, values and options together, which no range of one of them says.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reference.definition import Function

from . import edits

RUNNING_SUMS, LARGE_SUMS, LARGE_STEPS = "16-bit sums", "overflowing sums", "overflowing steps"
CONSTANTS, FUNCTIONS = "float32 constants", "float32 functions"
MOST = 1e6  # times the bound, which is also the harm of a NaN
TRIALS = 4  # of that bound

# It does one step in the place of a ufunc's method.
Step: TypeAlias = Callable[[Precision, np.ufunc, str, tuple[Any, ...], dict[str, Any]], Any]
_FUNCTIONS = (np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sqrt, np.power, np.divide)


def possible(precision: Precision) -> tuple[str, ...]:
    """Of two that are alike, the one that harms more cases comes first."""
    if precision.double:
        return FUNCTIONS, CONSTANTS, LARGE_STEPS
    return (RUNNING_SUMS, LARGE_STEPS, LARGE_SUMS) if precision.narrow else (LARGE_STEPS,)


def harm(filled: FilledCase, flaw: str, items: Iterable[Item]) -> float:
    """The largest error that the flaw gives any of these results, as a multiple of its bound."""
    # The reference avoids the large steps that a framework's formula has.
    formulas = (filled.op.definition.function, *(filled.op.standard if flaw in (LARGE_SUMS, LARGE_STEPS) else ()))
    # On a few elements, roundings to the nearest often cancel where a framework's do not.
    steps = (_STEPS[flaw], *[_functions_cut] * (flaw == FUNCTIONS))
    return _largest(filled, (_flawed_results(filled, step, formula) for step in steps for formula in formulas), items)


def harm_without(filled: FilledCase, name: str, items: Iterable[Item]) -> float:
    """The same for the want of an option or a tensor. Where that changes nothing, a fault in it has no way to show."""
    if (other := edits.fitted(filled.op, edits.without(filled.case, name))) is None:
        return MOST
    want, theirs = filled.expectation.want, other.expectation.want
    if any(item not in theirs or theirs[item].shape != want[item].shape for item in want if item != name):
        return MOST
    return MOST if name in (items := list(items)) else _largest(filled, [theirs], items)


@np.errstate(all="ignore")
def _largest(filled: FilledCase, wrong: Iterable[dict[Item, Values]], items: Iterable[Item]) -> float:
    e, worst = filled.expectation, 0.0
    items = [item for item in items if item in e.answers]
    for results in wrong if items and not e.overflows else ():
        for item in (item for item in items if item in results):
            error = e.answers[item].distance(results[item], filled.precision)
            # No trial is needed to tell that an error is far within the bound.
            trials = TRIALS if (error > filled.bounds.at(item, "problem", 0) / 8).any() else 0
            excess = error / filled.bounds.at(item, "textbook", trials)
            worst = max(worst, float(np.fmin(excess, MOST).max(initial=0, where=(error > 0) & ~np.isnan(excess))))
    return worst


def _flawed_results(filled: FilledCase, step: Step, formula: Function) -> dict[Item, Values]:
    inputs = filled.inputs

    def own(ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return step(filled.precision, ufunc, method, operands, keywords)

    tensors = {**inputs.tensors, **{name: _flawed(x, own) for name, x in inputs.floats.items()}}
    return filled.expectation.evaluate(tensors, [_flawed(dy, own) for dy in inputs.cotangents], algorithm=formula)


class Flawed(np.ndarray[Any, Any]):
    """An array on which each step of a formula is done by `step`."""

    step: Callable[..., Any]

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Flawed):
            self.step = source.step

    def __getitem__(self, index: Any) -> Any:
        return _flawed(super().__getitem__(index), self.step)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _flawed(super().__array_function__(function, types, args, kwargs), self.step)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None)
        result = self.step(ufunc, method, inputs, {key: _plain(value) for key, value in kwargs.items()})
        if out is None:
            return _flawed(result, self.step)
        np.copyto(_plain(out[0]), result, casting="unsafe", where=kwargs.get("where", True))
        return out[0]


def _flawed(values: Any, step: Callable[..., Any]) -> Any:
    if not _is_float(values):
        return values
    view = np.asarray(values).view(Flawed)
    view.step = step
    return view


def _plain(values: Any) -> Any:
    return values.view(np.ndarray) if isinstance(values, Flawed) else values


def _is_float(values: Any) -> bool:
    return isinstance(values, np.ndarray | np.floating) and values.dtype.kind == "f"


def _exactly(ufunc: np.ufunc, method: str, operands: Iterable[Any], keywords: dict[str, Any]) -> Any:
    return getattr(ufunc, method)(*map(_plain, operands), **keywords)


def _through(values: Any, dtype: str) -> Any:
    """Rounded to the dtype, and as wide as before."""
    if type(values) is float:
        return float(np.asarray(values).astype(dtype))
    return _plain(values).astype(np.float32).astype(dtype).astype(values.dtype) if _is_float(values) else values


def _running(own: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Terms are added one by one in the case's dtype. Matrix products have wide accumulators in every framework."""
    first = _plain(operands[0])
    if ufunc is not np.add or not _is_float(first):
        return _exactly(ufunc, method, operands, keywords)
    if method == "at":
        total = first.astype(np.float32).astype(own.name)
        np.add.at(total, operands[1], np.asarray(operands[2], np.float32).astype(own.name))
        first[...] = total
        return None
    result = _exactly(ufunc, method, operands, keywords)
    if method != "reduce" or not first.size:
        return _through(result, own.name)
    terms, axis = np.where(keywords.get("where", True), first, 0), keywords.get("axis", 0)
    axes = list(range(terms.ndim) if axis is None or not terms.ndim else np.atleast_1d(axis))
    lines = np.moveaxis(terms, axes, range(len(axes))).reshape(-1, np.size(result))
    totals = np.add.accumulate(lines.astype(np.float32).astype(own.name))[-1]
    return totals.astype(first.dtype).reshape(np.shape(result))


def _large_steps(own: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: Any) -> Any:
    """What is beyond the dtype's range becomes infinite."""
    result = _exactly(ufunc, method, operands, keywords)
    if not _is_float(values := _plain(operands[0]) if method == "at" else result):
        return result
    capped = np.where(np.abs(values) > own.largest, values * np.inf, values)
    return np.copyto(values, capped) if method == "at" else capped


def _large_sums(own: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: Any) -> Any:
    if ufunc in (np.add, np.matmul):
        return _large_steps(own, ufunc, method, operands, keywords)
    return _exactly(ufunc, method, operands, keywords)


def _constants(_: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: Any) -> Any:
    """Whatever does not come from a tensor is rounded to float32."""
    rounded = (x if isinstance(x, Flawed) or method == "at" else _through(x, "float32") for x in operands)
    return _exactly(ufunc, method, rounded, keywords)


def _functions(_: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: Any) -> Any:
    """Sums and products are exact, but exp, a quotient and the like are rounded to float32."""
    result = _exactly(ufunc, method, operands, keywords)
    return _through(result, "float32") if ufunc in _FUNCTIONS else result


def _functions_cut(_: Precision, ufunc: np.ufunc, method: str, operands: tuple[Any, ...], keywords: Any) -> Any:
    """The same, but rounded towards zero."""
    result = _exactly(ufunc, method, operands, keywords)
    if ufunc not in _FUNCTIONS or not _is_float(result):
        return result
    single = np.asarray(result).astype(np.float32)
    return np.where(np.abs(single) > np.abs(result), np.nextafter(single, np.float32(0)), single).astype(result.dtype)


_STEPS: dict[str, Step] = {
    RUNNING_SUMS: _running,
    LARGE_SUMS: _large_sums,
    LARGE_STEPS: _large_steps,
    CONSTANTS: _constants,
    FUNCTIONS: _functions,
}
FLAWS = tuple(_STEPS)
