"""Arithmetic with rounding noise: what happens to a formula when each step is only as good as a dtype."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .cases.dtypes import PRECISIONS, Precision, Values

_SINGLE = PRECISIONS["float32"]
_EXACT = {np.negative, np.positive, np.absolute, np.fabs, np.sign, np.maximum, np.minimum, np.floor, np.ceil, np.rint}
_POOL = 2**17 - 1


@functools.cache
def _pool() -> Values:
    """Noise of size ½ to 1 and either sign. Values near 0 would only waste trials."""
    uniform = (np.random.PCG64(0).random_raw(_POOL) >> np.uint64(11)) * 2.0**-53
    return np.where(uniform < 0.5, uniform - 1, uniform)


class Arithmetic:
    """One trial's arithmetic. Its noise depends on the trial's number alone, so a verdict depends only on the case.

    Most trials move each result by up to eps, which is two roundings' worth. Every fourth really rounds instead, since
    noise never makes the exact ties and absorbed terms that rounding does. Odd trials flush subnormals, if allowed.
    """

    def __init__(self, precision: Precision, trial: int, *, flush: bool = True, narrow_sums: bool = False) -> None:
        self.precision = precision
        self.rounds = trial % 4 == 3
        self.flushes = flush and trial % 8 in (1, 5, 7)
        self.narrow_sums = narrow_sums
        # Where one rounding changes a result entirely, a smaller one may change it more. Late trials try those too.
        self.extra_digits = (trial // 8) % 16 if trial >= 16 and trial % 4 >= 2 else 0
        self.moves_inputs = not self.rounds or trial % 16 >= 8
        self.peak = 0.0  # the largest finite intermediate
        self._position = 1 + 40_503 * trial

    def noise(self, shape: tuple[int, ...], size: int) -> Values:
        self._position = (self._position * 48_271 + 11) % _POOL
        start = self._position
        if start + size <= _POOL:
            return _pool()[start : start + size].reshape(shape)
        return np.take(_pool(), np.arange(start, start + size), mode="wrap").reshape(shape)

    def move(self, values: Values) -> Values:
        """An input, moved by one rounding's worth."""
        if self.moves_inputs:
            values = values + self._step(np.where(np.isfinite(values), values, 0))
        return np.where(np.abs(values) < self.precision.tiny, 0 * values, values) if self.flushes else values

    def round(self, values: Values) -> Values:
        """The result of one step."""
        precision = self.precision
        if self.rounds:
            fraction, exponent = np.frexp(values)
            digits = precision.digits + self.extra_digits
            values = np.ldexp(np.rint(fraction * 2.0**digits), exponent - digits)
        else:
            values = values * (1 + self._step(values.dtype.type(1), values.shape, values.size))
        sizes = np.abs(values)
        if self.narrow_sums:
            self.peak = max(self.peak, float(sizes.max(initial=0, where=np.isfinite(sizes))))
        small = sizes < precision.tiny
        if small.any():
            steps = np.rint(values / precision.quantum + 0.5 * self.noise(values.shape, values.size))
            values = np.where(small, 0 * values if self.flushes else steps * precision.quantum, values)
        return values

    def sum(self, total: Values, magnitude: Values, count: Values | int) -> Values:
        """A sum of `count` terms whose sizes add up to `magnitude`.

        In the worst order each term passes through count - 1 additions, and through log₂ count in a pairwise sum, which
        is all that 16 bits are allowed. The error is at most ½eps · depth · magnitude; the judge's multiple of this
        noise reaches that.
        """
        eps, depth = self.precision.eps, np.maximum(np.asarray(count) - 1, 0)
        if self.precision.narrow and not self.narrow_sums:
            reach = eps * np.log2(depth + 1) + _SINGLE.eps * depth
        else:
            reach = eps * depth
        if self.rounds:
            return self.round(total)
        error = np.maximum(reach / 4, eps * np.minimum(depth, 1) / 2) * np.where(np.isfinite(magnitude), magnitude, 0)
        return self.round(total + error * self.noise(total.shape, total.size) * 2.0**-self.extra_digits)

    def may_overflow(self, magnitude: Values) -> Values:
        """Whether some order of summation overflows even an accumulator of float32 or wider."""
        return (magnitude > max(self.precision.largest, _SINGLE.largest)) & np.isfinite(magnitude)

    def _step(self, values: Any, shape: tuple[int, ...] | None = None, size: int = 0) -> Values:
        noise = self.noise(values.shape, values.size) if shape is None else self.noise(shape, size)
        step: Values = noise * (values * (self.precision.eps * 2.0**-self.extra_digits))
        return step


class Noisy(np.ndarray[Any, Any]):
    """An array on which NumPy computes with an `Arithmetic`, so that any formula can be tried as it is written."""

    arithmetic: Arithmetic

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Noisy):
            self.arithmetic = source.arithmetic

    def __getitem__(self, index: Any) -> Any:
        return noisy(super().__getitem__(index), self.arithmetic)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return noisy(super().__array_function__(function, types, args, kwargs), self.arithmetic)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = [plain(operand) for operand in inputs]
        out = kwargs.pop("out", None)
        if ufunc is np.add and method == "at":
            return self._add_at(*operands)
        result = getattr(ufunc, method)(*operands, **kwargs)
        inexact = getattr(result, "dtype", np.dtype(int)).kind == "f" and ufunc not in _EXACT
        if inexact and ufunc.__name__ != "clip":
            result = self._rounded(ufunc, method, operands, kwargs, np.asarray(result))
        if out is not None:
            np.copyto(plain(out[0]), result, casting="unsafe", where=kwargs.get("where", True))
            return out[0]
        return noisy(result, self.arithmetic)

    def _rounded(self, ufunc: np.ufunc, method: str, operands: list[Any], kwargs: Any, result: Values) -> Values:
        arithmetic = self.arithmetic
        if ufunc is np.matmul:
            magnitude = np.asarray(np.abs(operands[0]) @ np.abs(operands[1]))
            total = arithmetic.sum(result, magnitude, np.shape(operands[0])[-1])
            return np.where(arithmetic.may_overflow(magnitude), np.nan, total)
        if ufunc is np.add and method in ("reduce", "accumulate"):
            add, sizes = getattr(ufunc, method), np.abs(operands[0])
            magnitude = np.asarray(add(sizes, **kwargs))
            total = arithmetic.sum(result, magnitude, add((sizes > 0).astype(float), **kwargs))
            lost = arithmetic.may_overflow(magnitude)
            return np.where(lost, np.nan, total) if lost.any() and not arithmetic.may_overflow(sizes).any() else total
        return arithmetic.round(result)

    def _add_at(self, total: Values, index: Any, terms: Values) -> None:
        magnitude, count = np.zeros_like(total), np.zeros(total.shape)
        np.add.at(total, index, terms)
        np.add.at(magnitude, index, np.abs(terms))
        np.add.at(count, index, (terms != 0).astype(float))
        total[...] = np.where(
            self.arithmetic.may_overflow(magnitude), np.nan, self.arithmetic.sum(total, magnitude, count)
        )


def noisy(values: Any, arithmetic: Arithmetic) -> Any:
    """Floats as a Noisy array; anything else as it is."""
    if isinstance(values, Noisy) or not isinstance(values, np.ndarray | np.floating) or values.dtype.kind != "f":
        return values
    view = np.asarray(values).view(Noisy)
    view.arithmetic = arithmetic
    return view


def plain(values: Any) -> Any:
    return values.view(np.ndarray) if isinstance(values, Noisy) else values
