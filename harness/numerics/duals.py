"""Dual numbers, x + εt with ε² = 0: any formula's derivative along t, from the formula as it is written.

The tangents of an op's outputs are its jvp, and those of its gradients are its Hessian-vector product.

Equal values are ordered by their tangents, so a formula takes the branch that it takes a little way along t. A smooth
function that is written with kinks gets its exact derivative, and a real kink gets the one-sided one. Where first order
does not settle the derivative, as for √(x²) at 0, the tangent is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.activation import logistic
from layerdiff.reference.tables import table

from .noise import Arithmetic, Noisy, noisy, plain

Term = Callable[..., Any]  # from an operand's tangent, the result and all the operands, to that operand's contribution

# By name, since SciPy's erfc is only imported when it is used.
_TERMS: dict[str, tuple[Term, ...]] = {
    "positive": (lambda t, y, x: t,),
    "negative": (lambda t, y, x: -t,),
    "add": (lambda t, y, a, b: t, lambda t, y, a, b: t),
    "subtract": (lambda t, y, a, b: t, lambda t, y, a, b: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: a * t),
    "matmul": (lambda t, y, a, b: t @ b, lambda t, y, a, b: a @ t),
    "divide": (lambda t, y, a, b: t / b, lambda t, y, a, b: -y * (t / b)),
    "square": (lambda t, y, x: 2 * x * t,),
    "sqrt": (lambda t, y, x: t / (2 * y),),
    "hypot": (lambda t, y, a, b: t * (a / y), lambda t, y, a, b: t * (b / y)),
    "power": (
        lambda t, y, x, p: np.where(p == 0, 0, t * (p * x ** (p - 1))),
        lambda t, y, x, p: np.where(t == 0, 0, t * (y * np.log(x))),
    ),
    "exp": (lambda t, y, x: t * y,),
    "expm1": (lambda t, y, x: t * np.exp(x),),
    "log": (lambda t, y, x: t / x,),
    "log1p": (lambda t, y, x: t / (1 + x),),
    "logaddexp": (lambda t, y, a, b: t * _share(a, b), lambda t, y, a, b: t * _share(b, a)),
    "sinh": (lambda t, y, x: t * np.cosh(x),),
    "cosh": (lambda t, y, x: t * np.sinh(x),),
    "tanh": (lambda t, y, x: t * np.square(1 / np.cosh(x)),),
    "erfc": (lambda t, y, x: t * (-2 / math.sqrt(math.pi) * np.exp(-x * x)),),
}
_TEXTBOOK_TERMS: dict[str, tuple[Term, ...]] = _TERMS | {
    "expm1": (lambda t, y, x: t * (y + 1),),
    "logaddexp": (lambda t, y, a, b: t * _saved_share(a, y), lambda t, y, a, b: t * _saved_share(b, y)),
    "tanh": (lambda t, y, x: t * (1 - y * y),),
}
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_OF_THE_VALUE = {"isnan", "isinf", "isfinite", "rint"}
# These only move elements, so they move a value and its tangent together.
_MOVES = {
    np.broadcast_to, np.concatenate, np.expand_dims, np.flip, np.full_like, np.moveaxis, np.ones_like, np.pad, np.ravel,
    np.reshape, np.roll, np.shape, np.split, np.stack, np.take, np.take_along_axis, np.tile, np.where, np.zeros_like,
}  # fmt: skip
_CALL_A_METHOD = {np.argmax, np.argsort, np.clip, np.cumsum, np.max, np.min, np.sum}


class _Rules(NamedTuple):
    arithmetic: Arithmetic | None
    absolute: bool
    textbook: bool


class _Undecided(np.ndarray[Any, Any]):
    """A comparison that met equal values with a tangent of NaN. What it selects there has no known tangent."""

    at: Values | bool = False

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        others = set(types) - {_Undecided, np.ndarray}  # they come later among the arguments, but must answer
        return NotImplemented if others else super().__array_function__(function, types, args, kwargs)


class Dual(Noisy):
    """An array of x + εt. It is stored as the complex x + it, but shows the dtype of x.

    It derives from Noisy so that NumPy asks it first when the two meet. A function that has no rule raises TypeError.
    """

    rules: _Rules

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Dual):
            self.rules = source.rules

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.asarray(self).dtype.char.lower())

    def astype(self, dtype: Any, copy: bool = True) -> Any:  # type: ignore[override]
        if np.dtype(dtype).kind != "f":
            return np.asarray(self).real.astype(dtype)
        return _wrapped(np.asarray(self).astype(np.result_type(dtype, np.complex64), copy=copy), self.rules)

    def argmax(self, axis: int | None = None, **others: Any) -> Any:  # type: ignore[override]
        return np.asarray((self == self.max(axis=axis, keepdims=True)) | np.isnan(self)).argmax(axis, **others)

    def argsort(self, axis: int = -1, **_: Any) -> Any:  # type: ignore[override]
        return np.lexsort(_parts(self)[::-1], axis)

    def __float__(self) -> float:
        value, tangent = _parts(self)
        if tangent != 0:
            raise TypeError("a Python float cannot hold a tangent")
        return float(value)

    def __pow__(self, exponent: Any) -> Any:  # type: ignore[override]
        return np.power(self, exponent)  # NumPy's own short cuts differ between its releases

    def __repr__(self) -> str:
        return "dual({!r}, {!r})".format(*_parts(self))

    __str__ = __repr__

    def __getitem__(self, index: Any) -> Any:
        return _wrapped(np.asarray(self)[index], self.rules)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _CALL_A_METHOD:
            return np.ndarray.__array_function__(self, function, types, args, kwargs)
        if function is np.sort:
            axis = kwargs.get("axis", args[1] if len(args) > 1 else -1)
            return np.take_along_axis(self, self.argsort(axis), axis)
        if function not in _MOVES:
            return NotImplemented
        first, *rest = args
        several = isinstance(first, list | tuple)
        result = function([plain(x) for x in first] if several else plain(first), *map(plain, rest), **kwargs)
        rules = self._rules_among(first if several else args)
        if function is np.where and isinstance(first, _Undecided):
            result = np.asarray(result)
            np.copyto(result.imag, np.nan, where=first.at)
        return [_wrapped(part, rules) for part in result] if isinstance(result, list) else _wrapped(result, rules)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name, rules = ufunc.__name__, self._rules_among(inputs)
        if method == "__call__" and not kwargs:
            return _smooth(ufunc, inputs, rules) if name in _TERMS else _piecewise(ufunc, inputs, rules)
        if "out" in kwargs or "initial" in kwargs or not isinstance(inputs[0], Dual):
            return NotImplemented
        if name in ("maximum", "minimum") and method == "reduce":
            return _extreme_along(ufunc, inputs[0], kwargs)
        if name == "add" and method in ("reduce", "accumulate"):
            value, tangent = (getattr(ufunc, method)(part, **kwargs) for part in _parts(self, rules))
            return _joined(value, tangent, rules)
        if name == "add" and method == "at":
            total, index, terms = inputs
            for part, more in zip(_parts(total, rules), _parts(terms), strict=True):
                np.add.at(part, index, np.asarray(more))
            return None
        return NotImplemented

    def _rules_among(self, operands: Any) -> _Rules:
        """Its own rules, with the arithmetic of any operand that has one."""
        if self.rules.arithmetic is None:
            for x in operands:
                if isinstance(x, Noisy) and (found := x.rules.arithmetic if isinstance(x, Dual) else x.arithmetic):
                    return self.rules._replace(arithmetic=found)
        return self.rules


def dual(values: Values, tangent: Values, *, absolute: bool = False, textbook: bool = False) -> Dual:
    """values + ε · tangent. If either is Noisy, each step of the value and of the derivative is.

    With `absolute`, a tangent is Σ |product of partial derivatives| · |t| over all paths through the formula, which
    bounds what any order of the chain rule rounds. Such a tangent has no direction, and so orders no values.
    With `textbook`, slopes come from the saved result where frameworks take them from it, as 1 - y² for tanh.
    """
    arithmetic = next((x.arithmetic for x in (values, tangent) if isinstance(x, Noisy)), None)
    return _joined(values, np.abs(tangent) if absolute else tangent, _Rules(arithmetic, absolute, textbook))


def value_of(result: Any) -> Values:
    return np.asarray(result).real


def tangent_of(result: Any) -> Values:
    """Zeros if the result is no Dual. An infinite value has no derivative, so its tangent is NaN."""
    stored = np.asarray(result)
    return np.where(np.isinf(stored.real), np.nan, stored.imag) if stored.dtype.kind == "c" else np.zeros_like(stored)


def _wrapped(stored: Any, rules: _Rules) -> Any:
    if not isinstance(stored, np.ndarray | np.complexfloating) or stored.dtype.kind != "c":
        return stored
    view = np.asarray(stored).view(Dual)
    view.rules = rules
    return view


def _joined(value: Any, tangent: Any, rules: _Rules) -> Dual:
    value = np.asarray(value)
    stored = np.empty(value.shape, np.promote_types(value.dtype, np.complex128))
    stored.real, stored.imag = value, tangent  # value + 1j * tangent would be NaN for an infinite tangent
    view = stored.view(Dual)
    view.rules = rules
    return view


def _parts(x: Any, rules: _Rules | None = None) -> tuple[Any, Any]:
    """Views of the value and the tangent. They are Noisy if the rules have an arithmetic."""
    if not isinstance(x, Dual):
        return (x if rules else plain(x)), 0
    stored = np.asarray(x)
    if rules and rules.arithmetic:
        return noisy(stored.real, rules.arithmetic), noisy(stored.imag, rules.arithmetic)
    return stored.real, stored.imag


@logistic.register
def _logistic(x: Dual) -> tuple[Dual, Dual]:
    """A framework may have saved either σ(x) or σ(-x) as the y of y(1 - y), and the larger loses more."""
    value, tangent = _parts(x, x.rules)
    p, q = logistic(value)
    larger = np.maximum(p, q)
    slope = abs(larger * (1 - larger)) if x.rules.textbook and x.rules.arithmetic else p * q
    rise = tangent * slope
    return _joined(p, rise, x.rules), _joined(q, rise if x.rules.absolute else -rise, x.rules)


@table.register
def _table(like: Dual, values: Any) -> Any:
    return table(_parts(like, like.rules)[0], values)


def _share(a: Any, b: Any) -> Any:
    """exp a / (exp a + exp b). -∞ has no share, even beside another."""
    return np.where(a == -np.inf, 0, 1 / (1 + np.exp(b - a)))


def _saved_share(a: Any, y: Any) -> Any:
    return np.where(a == -np.inf, 0, np.exp(a - y))


def _smooth(ufunc: np.ufunc, inputs: tuple[Any, ...], rules: _Rules) -> Dual:
    values, tangents = zip(*[_parts(x, rules) for x in inputs], strict=True)
    y, total = ufunc(*values), None
    if rules.absolute and ufunc is np.matmul:
        values = tuple(map(np.abs, values))
    terms = (_TEXTBOOK_TERMS if rules.textbook else _TERMS)[ufunc.__name__]
    for x, tangent, term in zip(inputs, tangents, terms, strict=True):
        if isinstance(x, Dual):  # a constant adds no term, rather than 0 · ∞
            part = abs(term(tangent, y, *values)) if rules.absolute else term(tangent, y, *values)
            total = part if total is None else total + part
    return _joined(y, total, rules)


def _piecewise(ufunc: np.ufunc, inputs: tuple[Any, ...], rules: _Rules) -> Any:
    """The functions that compare or select, and so round nothing."""
    name, (x, t) = ufunc.__name__, _parts(inputs[0])
    if name in _COMPARISONS:
        return _compare(ufunc, *inputs, rules=rules)
    if name in ("maximum", "minimum"):
        return _extreme(ufunc, *inputs, rules=rules)
    if name == "clip":
        return np.minimum(np.maximum(inputs[0], inputs[1]), inputs[2])
    if name == "absolute":
        return _joined(np.abs(x), t if rules.absolute else np.where(x == 0, np.abs(t), np.sign(x) * t), rules)
    if name == "sign":
        unknown = (x == 0) & np.isnan(t)
        y = np.sign(np.where((x == 0) & ~unknown, t, x))
        if unknown.any():
            return _joined(y, np.where(unknown, np.nan, 0), rules)
    elif name == "floor":
        y = np.floor(x) - ((np.floor(x) == x) & (t < 0))
    elif name in _OF_THE_VALUE:
        y = ufunc(x)
    else:
        return NotImplemented
    return noisy(y, rules.arithmetic) if rules.arithmetic else y


def _compare(ufunc: np.ufunc, left: Any, right: Any, *, rules: _Rules) -> Any:
    (a, s), (b, t) = _parts(left), _parts(right)
    result, tied = ufunc(a, b), a == b
    # Without a direction it is still known that what moves leaves a constant. So 0 · log 0 = 0 drops no path.
    leaves = ufunc in (np.equal, np.not_equal) and isinstance(left, Dual) != isinstance(right, Dual)
    if not tied.any() or (rules.absolute and not leaves):
        return result
    tied = tied & np.isfinite(a)
    unknown = tied & (np.isnan(s) | np.isnan(t))
    result = np.where(tied & ~unknown, ufunc(s, t), result)
    if unknown.any():
        result = result.view(_Undecided)
        result.at = unknown
    return result


def _extreme(ufunc: np.ufunc, left: Any, right: Any, *, rules: _Rules) -> Dual:
    (a, s), (b, t) = _parts(left), _parts(right)
    y, tie = ufunc(a, b), (np.maximum if rules.absolute else ufunc)(s, t)
    return _joined(y, np.where(a == y, np.where(b == y, tie, s), np.where(b == y, t, np.nan)), rules)


def _extreme_along(ufunc: np.ufunc, x: Dual, how: dict[str, Any]) -> Dual:
    (value, tangent), among = _parts(x), np.maximum if x.rules.absolute else ufunc
    y = ufunc.reduce(value, **{**how, "keepdims": True})
    tangent = among.reduce(np.where(value == y, tangent, -np.inf if among is np.maximum else np.inf), **how)
    y = np.reshape(y, tangent.shape)
    return _joined(y, np.where(np.isnan(y), np.nan, tangent), x.rules)
