"""An op whose reference is the user's NumPy function: a new one, or one of the catalogue's with other mathematics."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layerdiff.adapters.discovery.callables import label, read_parameters
from layerdiff.cases.declare.catalogue import OPS, Op, Options
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import DOUBLE, Values
from layerdiff.errors import UsageError
from layerdiff.reference.definition import REQUIRED, Definition, Pullback, Result, require

from .finite_differences import slopes
from .signature import Fit, Parameter, fit

# Its kinks are not declared. So the results just left and right of every input are right too, and this option,
# which no kernel sees, asks for them.
SIDE = "_side"
_CONVENTION = "a reference returns y, or (y, pullback) where pullback(dy) gives one gradient for each tensor"


class OwnReference:
    def __init__(self, name: str | None, function: Callable[..., Any], given: Collection[str]) -> None:
        if not callable(function):
            raise TypeError(f"reference must be a function, not {type(function).__name__}")
        name = name or re.sub(r"\W", "", label(function), flags=re.ASCII) or "reference"
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise UsageError(f"an op's name has only letters, digits and underscores, unlike {name!r}")
        base = _namesake(name.lower(), function, given) or _new_op(name, function, given)
        self.fit: Fit = fit(function, base.name, base.definition, given)
        self.differenced = False  # whether it has no pullback
        self._widest: type = np.longdouble
        definition = replace(base.definition, function=self._evaluate, options={**base.definition.options, SIDE: 0})
        self.op = replace(
            base,
            definition=definition,
            standard=(),
            ties=None,
            chance=None,
            also_right=_both_sides,
            conventions=lambda options: (),
            certified=False,
        )

    def _evaluate(self, **arguments: Any) -> Result:
        side = arguments.pop(SIDE, 0)
        definition = self.op.definition
        values: dict[str, Any] = dict.fromkeys(definition.tensors) | self.op.complete(arguments)
        floats = {n: values[n] for n in definition.tensors if values[n] is not None and values[n].dtype.kind == "f"}
        moved = {name: _beside(x, side) for name, x in floats.items()}
        y, pullback = self._call(values | moved)
        if pullback is not None:
            return y, lambda dy: self._gradients(pullback(_filled(dy, y)), values)
        self.differenced = True

        def by_differences(dy: Any) -> tuple[Any, ...]:
            found = slopes(lambda tensors: self._call({**values, **tensors})[0], floats, _filled(dy, y), side)
            return tuple(found.get(name) for name in definition.tensors)

        return y, by_differences

    def _call(self, values: Mapping[str, Any]) -> tuple[Any, Pullback | None]:
        def copied(x: Any) -> Any:
            return x.astype(self._widest if x.dtype == np.longdouble else x.dtype)  # it may write to its inputs

        arrays = {name: copied(x) for name, x in values.items() if isinstance(x, np.ndarray)}
        try:
            with np.errstate(all="ignore"):
                result = self.fit.call({**values, **arrays})
        except Exception as error:
            if any(x.dtype == np.longdouble for x in arrays.values()):  # SciPy and linalg refuse long double
                self._widest = np.float64
                return self._call(values)
            raise ValueError(f"the reference raised {type(error).__name__}: {error}") from error
        paired = isinstance(result, tuple) and len(result) == 2 and callable(result[1])
        y, pullback = result if paired else (result, None)
        outputs = y if isinstance(y, tuple) else (y,)
        if not outputs or not all(isinstance(part, np.ndarray | np.number | float) for part in outputs):
            raise TypeError(f"the reference returned {type(y).__name__}, not NumPy arrays: {_CONVENTION}")
        arrays_out = tuple(_floating(part) for part in outputs)
        return arrays_out if isinstance(y, tuple) else arrays_out[0], pullback

    def _gradients(self, pulled: Any, values: Mapping[str, Any]) -> tuple[Any, ...]:
        """The pullback's gradients, which are for the tensors that the reference takes, in the op's order."""
        tensors = self.op.definition.tensors
        taken = [name for name in tensors if name in (*self.fit.required, *self.fit.named)]
        pulled = pulled if isinstance(pulled, tuple | list) else (pulled,)
        whole = len(tensors) - len(self.op.definition.added) <= len(pulled) != len(taken)
        names = list(tensors)[: len(pulled)] if whole else taken
        if len(pulled) != len(names):
            raise TypeError(f"the pullback returned {len(pulled)} gradients, for {', '.join(taken)}: {_CONVENTION}")
        gradients = {
            n: _floating(g) for n, g in zip(names, pulled, strict=True) if g is not None and values[n] is not None
        }
        for name, gradient in gradients.items():
            if gradient.shape != values[name].shape:
                raise TypeError(f"the pullback gave {name}, of shape {values[name].shape}, one of {gradient.shape}")
        return tuple(gradients.get(name) for name in tensors)


def _namesake(name: str, function: Callable[..., Any], given: Collection[str]) -> Op | None:
    """The catalogue's op of this name, if the reference and the options fit it. If not, the user means another."""
    op = OPS.get(name)
    if op is None or not set(given) <= set(op.definition.options):
        return None
    try:
        fit(function, name, op.definition, given)
    except TypeError:
        return None
    return op


def _new_op(name: str, function: Callable[..., Any], given: Collection[str]) -> Op:
    """Parameters without a default are tensors, unless `options` names them. The rest are options."""
    parameters = [p for p in read_parameters(function) or () if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if isinstance(function, np.ufunc):  # its keywords are no options, and some versions show no signature
        names = ["x", *(f"x{position}" for position in range(2, function.nin + 1))]
        parameters = [Parameter(tensor, Parameter.POSITIONAL_ONLY) for tensor in names]
    tensors = [p.name for p in parameters if p.default is REQUIRED and p.name not in given] or ["x"]
    options = {p.name: p.default for p in parameters if p.name not in tensors}

    def declaration(d: Draw) -> None:
        first = d.shape(tensors[0], range(1, 5), longest=5000)
        for tensor in tensors:
            d.tensor(tensor, d.pins.shapes.get(tensor, first))

    return Op(name, "own", Definition(function, dict.fromkeys(tensors, True), options), declaration, outputs=())


def _both_sides(options: Options) -> list[Options]:
    return [{SIDE: -1}, {SIDE: 1}]


def _beside(x: Values, side: int) -> Values:
    if not side:
        return x
    step = np.maximum(np.abs(x) * np.finfo(x.dtype).eps, DOUBLE.quantum)
    return np.where(np.isfinite(x), x + side * step, x)


def _floating(value: Any) -> Values:
    array: Values = np.asanyarray(value)
    require(array.dtype.kind in "fiub", f"the reference returned {array.dtype}, not real numbers")
    return array if array.dtype in (np.float64, np.longdouble) else array.astype(np.float64)


def _filled(dy: Any, y: Any) -> Any:
    if isinstance(y, tuple):
        return tuple(map(_filled, dy, y))
    return np.zeros_like(y) if dy is None else dy.copy()
