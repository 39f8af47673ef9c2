"""Arithmetic with rounding noise: what happens to a formula when each step is only as good as a dtype."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from layerdiff.cases.model.dtypes import HALF, SINGLE, Precision, Values
from layerdiff.reference.tables import table

from .long_sums import LONG_SUM, drift, lines_of_product, lines_of_sum
from .masks import anywhere, as_array, finite

_EXACT = {np.negative, np.positive, np.absolute, np.fabs, np.sign, np.maximum, np.minimum, np.floor, np.ceil, np.rint}
_COMMON = {np.add, np.subtract, np.multiply, np.divide, np.sqrt}
_LIBRARY = {np.exp, np.expm1, np.log, np.log1p, np.tanh, np.cosh, np.power}  # not correctly rounded
_POOL = 2**16 + 1
VAST = 2**21  # elements, from which a temporary array costs more than the arithmetic


@functools.lru_cache(maxsize=48)
def _pool(scale: float) -> Values:
    """Noise of either sign, from half the scale to all of it: values near 0 would only waste trials."""
    uniform = (np.random.PCG64(0).random_raw(2 * _POOL) >> np.uint64(11)) * 2.0**-53
    return scale * np.where(uniform < 0.5, uniform - 1, uniform)


@functools.lru_cache(maxsize=48)
def _factors(scale: float) -> Values:
    return 1 + _pool(scale)


class Arithmetic:
    """One trial's arithmetic. Its noise depends on the trial's number alone, so a verdict depends only on the case.

    Most trials move each result by up to eps, which is two roundings' worth. Every fourth really rounds instead, since
    noise never makes the exact ties and absorbed terms that rounding does. Odd trials flush subnormals, if allowed.
    """

    def __init__(self, precision: Precision, trial: int, *, flush: bool = True, narrow_sums: bool = False) -> None:
        self.precision, self.trial = precision, trial
        self.rounds = trial % 4 == 3
        self.flushes = flush and not precision.stores_only and trial % 8 in (1, 5, 7)
        self.narrow_sums = narrow_sums
        # Where one rounding changes a result entirely, a smaller one may change it more. Late trials try those too.
        finer = (trial // 8) % 16 if trial >= 16 and trial % 4 >= 2 else 0
        self._eps = precision.eps * 2.0**-finer
        self._gradual = precision.short_range  # elsewhere the trials that flush cover gradual underflow too
        self.moves_inputs = not self.rounds or trial % 16 >= 8
        self.peak = 0.0  # the largest finite intermediate
        self.work = 0.0  # a measure of time that, unlike the clock, repeats: a step on a small array is 1
        self._position = 1 + 40_503 * trial

    def in_precision(self, precision: Precision) -> Arithmetic:
        """For one step of the same trial that is done in another dtype."""
        other = copy.copy(self)
        other._eps = precision.eps * self._eps / self.precision.eps
        other.precision, other._gradual = precision, precision.short_range
        other.flushes = self.flushes and not precision.short_range
        self.noise(np.empty(0))  # so that the next such step gets other noise
        return other

    def noise(self, like: Values, scale: float = 1.0) -> Values:
        return self._next(_pool(scale), like)

    def _next(self, pool: Values, like: Values) -> Values:
        self._position = start = (self._position * 48_271 + 11) % _POOL
        self.work += 1 + like.size / 1000
        if start + like.size <= len(pool):
            return pool[start : start + like.size].reshape(like.shape)
        return np.resize(pool[start : start + _POOL], like.shape)

    def _blockwise(self, function: Callable[..., Values], *arrays: Values, spare: bool = False) -> Values:
        """In stretches that stay in the processor's cache. If the first array is `spare`, it may be written to."""
        flat = [x.reshape(-1) for x in arrays]
        frozen = isinstance(flat[0], np.ndarray) and not flat[0].flags.writeable
        result = flat[0] if spare and not frozen else np.empty_like(flat[0])
        for start in range(0, result.size, _POOL):
            result[start : start + _POOL] = function(*(x[start : start + _POOL] for x in flat))
        return result.reshape(arrays[0].shape)

    def flipped(self, moved: Values, true: Values) -> Values:
        """Errors of about the same sizes, with other signs. Two such copies of an error hardly ever cancel."""
        if moved.size >= VAST:
            return self._blockwise(self.flipped, moved, true)
        return as_array(true + finite(as_array(moved - true)) * self.noise(moved, 4 / 3))

    def loosened(self, values: Values) -> Values:
        """The result of a function such as exp, before it is rounded. Vector libraries are a few units off."""
        return values if self.precision.narrow or self.rounds else self.round(values)

    def move(self, values: Values) -> Values:
        """An input, moved by one rounding's worth."""
        if values.size >= VAST:
            return self._blockwise(self.move, values)
        if self.moves_inputs:
            infinite = np.isinf(values)
            size = np.where(infinite, 0, values) if anywhere(infinite) else values
            values = values + size * self.noise(values, self._eps)
        return self._flushed(values) if self.flushes else values

    def round(self, values: Values) -> Values:
        """The result of one step. A vast one is changed in place."""
        if np.size(values) >= VAST:
            return self._blockwise(self.round, values, spare=True)
        if self.rounds:
            fraction, exponent = np.frexp(values)
            if self.precision.stores_only:  # its subnormals are common, and many small terms may all be lost
                exponent = np.maximum(exponent, np.frexp(self.precision.tiny)[1])
                fraction = np.ldexp(values, -exponent)
            values = np.ldexp(np.rint(fraction * (2 / self._eps)) * (self._eps / 2), exponent)
        else:
            values = values * self._next(_factors(self._eps), values)
        if self.narrow_sums:
            self.peak = max(self.peak, float(np.abs(values).max(initial=0, where=np.isfinite(values))))
        if self.flushes:
            return self._flushed(values)
        if self._gradual and not (self.rounds and self.precision.stores_only):
            values = values + np.minimum(np.abs(values), self.precision.quantum) * self.noise(values)
        return values

    def sum(
        self, total: Values, magnitude: Values, count: Values | int, lines: Callable[[int], Values] | None = None
    ) -> Values:
        """A sum of `count` terms whose sizes add up to `magnitude`.

        In the worst order each term passes through count - 1 additions, and through log₂ count in a pairwise sum, which
        is all that 16 bits are allowed. The error is at most ½eps · depth · magnitude; the judge's multiple of this
        noise reaches that. A long sum whose terms are given, as `lines`, is held to the roundings that can add up.
        """
        if self.rounds:
            return self.round(total)
        if self.precision.stores_only and not self.narrow_sums:  # it is added up in 16 bits at the least
            return self.round(self.in_precision(HALF).sum(total, magnitude, count, lines))
        eps, depth = self.precision.eps, np.maximum(np.asarray(count) - 1, 0)
        pairwise = self.precision.narrow and not self.narrow_sums
        adding_up = depth
        if lines and not self.narrow_sums and total.size and depth.max() > LONG_SUM * (64 if pairwise else 1):
            stretch = abs(float(self.noise(np.empty(()))))
            one_way = drift(lines(self.trial), self.precision.accumulator.eps, stretch)
            adding_up = np.minimum(depth, 2 * np.sqrt(depth) + one_way)
        reach = eps * np.log2(depth + 1) + SINGLE.eps * adding_up if pairwise else eps * adding_up
        error = np.maximum(reach / 4, eps * np.minimum(depth, 1) / 2) * finite(magnitude)
        # Each term and each partial sum may underflow, even where the total is a normal number.
        underflow = self.precision.tiny if self.flushes else self.precision.quantum
        error = error + np.fmin(magnitude, underflow * count)
        return self.round(total + error * self.noise(total, self._eps / eps))

    def carried(self, start: Values, count: int, like: Values) -> Values:
        """The error of a term with which an accumulator starts, as a bias does: it passes through `count` additions."""
        if self.rounds:
            return np.zeros(())
        eps = SINGLE.eps if self.precision.narrow and not self.narrow_sums else self.precision.eps
        size = finite(np.abs(start))
        return as_array(eps * count / 4 * size * self.noise(like, self._eps / self.precision.eps))

    def may_overflow(self, magnitude: Values) -> Values:
        """Whether some order of summation overflows even an accumulator of float32 or wider."""
        return (magnitude > max(self.precision.largest, SINGLE.largest)) & np.isfinite(magnitude)

    def _flushed(self, values: Values) -> Values:
        subnormal = np.abs(values) < self.precision.tiny
        return np.where(subnormal, 0, values) if anywhere(subnormal) else values


class Noisy(np.ndarray[Any, Any]):
    """An array on which NumPy computes with an `Arithmetic`, so that any formula can be tried as it is written."""

    arithmetic: Arithmetic
    # Of a matrix product, the terms in each element's sum. A kernel may add them one by one to what it is added to.
    terms = 0

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Noisy):
            self.arithmetic, self.terms = source.arithmetic, source.terms

    def __getitem__(self, index: Any) -> Any:
        return noisy(super().__getitem__(index), self.arithmetic)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return noisy(super().__array_function__(function, types, args, kwargs), self.arithmetic)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        operands = [x.view(np.ndarray) if type(x) is Noisy else x for x in inputs]
        if ufunc is np.add and method == "__call__" and not kwargs and any(counts := [_terms(x) for x in inputs]):
            return self._accumulated(operands, counts)
        if ufunc in _COMMON and method == "__call__" and not kwargs:  # most steps, so it is worth a short cut
            view = np.asarray(self.arithmetic.round(ufunc(*operands))).view(Noisy)
            view.arithmetic = self.arithmetic
            return view
        out = kwargs.pop("out", None)
        if ufunc is np.add and method == "at":
            return self._add_at(inputs[0], operands[1], operands[2], each=_terms(inputs[2]))
        result = getattr(ufunc, method)(*operands, **kwargs)
        inexact = getattr(result, "dtype", np.dtype(int)).kind == "f" and ufunc not in _EXACT
        if inexact and ufunc.__name__ != "clip":
            result = self._rounded(ufunc, method, operands, kwargs, np.asarray(result))
        if out is not None:
            np.copyto(plain(out[0]), result, casting="unsafe", where=kwargs.get("where", True))
            return out[0]
        result = noisy(result, self.arithmetic)
        if ufunc is np.matmul and isinstance(result, Noisy):
            result.terms = np.shape(operands[0])[-1]
        return result

    def _accumulated(self, operands: list[Any], counts: list[int]) -> Any:
        total = np.asarray(np.add(*operands))
        for start, count in zip(operands, reversed(counts), strict=True):
            total = total + self.arithmetic.carried(start, count, total) if count else total
        result = noisy(self.arithmetic.round(total), self.arithmetic)
        result.terms = sum(counts)
        return result

    def _rounded(self, ufunc: np.ufunc, method: str, operands: list[Any], kwargs: Any, result: Values) -> Values:
        arithmetic = self.arithmetic
        if ufunc is np.matmul:
            magnitude = np.asarray(np.abs(operands[0]) @ np.abs(operands[1]))
            lines = functools.partial(lines_of_product, np.asarray(operands[0]), np.asarray(operands[1]))
            total = arithmetic.sum(result, magnitude, np.shape(operands[0])[-1], lines)
            lost = arithmetic.may_overflow(magnitude)
            return np.where(lost, np.nan, total) if anywhere(lost) else total
        if ufunc is np.add and method in ("reduce", "accumulate"):
            add, sizes = getattr(ufunc, method), np.abs(operands[0])
            magnitude = np.asarray(add(sizes, **kwargs))
            count = add(sizes > 0, **{**kwargs, "dtype": int})
            total = arithmetic.sum(result, magnitude, count, _lines(method, np.asarray(operands[0]), kwargs))
            lost = arithmetic.may_overflow(magnitude)
            return (
                np.where(lost, np.nan, total)
                if anywhere(lost) and not anywhere(arithmetic.may_overflow(sizes))
                else total
            )
        return arithmetic.round(arithmetic.loosened(result) if ufunc in _LIBRARY else result)

    def _add_at(self, target: Values, index: Any, terms: Values, each: int) -> None:
        total = plain(target)
        magnitude, count = np.zeros_like(total), np.zeros(total.shape)
        np.add.at(total, index, terms)
        np.add.at(magnitude, index, np.abs(terms))
        np.add.at(count, index, (terms != 0).astype(float))
        total[...] = np.where(
            self.arithmetic.may_overflow(magnitude), np.nan, self.arithmetic.sum(total, magnitude, count)
        )
        if isinstance(target, Noisy):  # a transposed convolution's products, which overlap
            target.terms = each * int(count.max(initial=0))


def _lines(method: str, terms: Values, kwargs: Any) -> Callable[[int], Values] | None:
    if method != "reduce" or kwargs.get("where", True) is not True:
        return None
    axis = kwargs.get("axis", 0)
    axes = tuple(range(terms.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    return functools.partial(lines_of_sum, terms, axes)


def _terms(x: Any) -> int:
    return x.terms if isinstance(x, Noisy) else 0


def noisy(values: Any, arithmetic: Arithmetic) -> Any:
    """Floats as a Noisy array; anything else as it is."""
    if isinstance(values, Noisy) or not isinstance(values, np.ndarray | np.floating) or values.dtype.kind != "f":
        return values
    view = np.asarray(values).view(Noisy)
    view.arithmetic = arithmetic
    return view


@table.register
def _table(like: Noisy, values: Any) -> Any:
    """Its steps are rounded as an accumulator's are."""
    arithmetic = like.arithmetic
    return noisy(np.asarray(values).astype(like.dtype), arithmetic.in_precision(arithmetic.precision.accumulator))


def plain(values: Any) -> Any:
    return values.view(np.ndarray) if isinstance(values, Noisy) else values
