"""An array that stands for one array in each of many cases, so that one pass of a formula serves them all.

On a small case NumPy spends its time on calls, not on arithmetic. The formula sees the shape of one case; the cases lie
along one more axis, the last, where broadcasting and indexing leave them alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.activation import logistic
from layerdiff.reference.tables import table


class Unbatchable(Exception):
    """The formula does something that the cases cannot do together, such as to branch or to index by their values."""


class BatchedArray(NDArrayOperatorsMixin):
    """`data` may be Noisy or Dual."""

    __slots__ = ("data",)

    def __init__(self, data: Values) -> None:
        self.data = data

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:-1]

    @property
    def ndim(self) -> int:
        return self.data.ndim - 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def T(self) -> BatchedArray:
        return self.transpose(*reversed(range(self.ndim)))

    def astype(self, dtype: Any, copy: bool = True) -> BatchedArray:
        return BatchedArray(self.data.astype(dtype, copy=copy))

    def copy(self) -> BatchedArray:
        return BatchedArray(self.data.copy())

    def reshape(self, *shape: Any) -> BatchedArray:
        return BatchedArray(self.data.reshape(*_spread(shape), self.data.shape[-1]))

    def ravel(self) -> BatchedArray:
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> BatchedArray:
        return BatchedArray(self.data.transpose(*self.axes(_spread(axes)), self.ndim))

    def swapaxes(self, first: int, second: int) -> BatchedArray:
        return BatchedArray(self.data.swapaxes(*self.axes((first, second))))

    def squeeze(self, axis: Any) -> BatchedArray:
        return BatchedArray(self.data.squeeze(self.axes(axis)))

    def clip(self, min: Any = None, max: Any = None) -> BatchedArray:
        return BatchedArray(self.data.clip(_beside(min), _beside(max)))

    def cumsum(self, axis: int) -> BatchedArray:
        return BatchedArray(self.data.cumsum(self.axes(axis)))

    def axes(self, axis: Any) -> Any:
        """Where these axes of a case are in the data. None stands for all."""
        if axis is None or isinstance(axis, Sequence):
            return tuple(map(self.axes, range(self.ndim) if axis is None else axis))
        if not -self.ndim <= axis < self.ndim:
            raise Unbatchable(f"axis {axis} is out of range")
        return axis % self.ndim

    def __getattr__(self, name: str) -> Callable[..., BatchedArray]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in ("sum", "max", "min", "any", "all"):
            raise Unbatchable(name)
        return lambda axis=None, **how: BatchedArray(getattr(self.data, name)(axis=self.axes(axis), **how))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[BatchedArray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> BatchedArray:
        return BatchedArray(self.data[(*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))])

    def __bool__(self) -> bool:
        truth = np.asarray(self.data).real != 0
        if self.size == 1 and truth.all() == truth.any():
            return bool(truth.any())
        raise Unbatchable("the cases take different branches")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Unbatchable("it is not one array")

    __index__ = __int__ = __float__ = __setitem__ = __array__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at" and isinstance(inputs[0], BatchedArray):
            return ufunc.at(inputs[0].data, inputs[1], _beside(inputs[2]))
        if method != "__call__" or kwargs:
            raise Unbatchable(f"{ufunc.__name__}.{method}")
        return _matmul(*inputs) if ufunc is np.matmul else BatchedArray(ufunc(*map(_beside, inputs)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _RULES:
            raise Unbatchable(function.__name__)
        return _RULES[function](function, *args, **kwargs)


def data_of(x: Any, cases: int) -> Values:
    """What no input has reached is the same in all cases."""
    return x.data if isinstance(x, BatchedArray) else np.broadcast_to(_beside(np.asanyarray(x)), (*np.shape(x), cases))


def _beside(x: Any) -> Any:
    """As an operand beside the data."""
    return x.data if isinstance(x, BatchedArray) else x[..., None] if isinstance(x, np.ndarray) else x


def _spread(arguments: Sequence[Any]) -> Sequence[int]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def _matmul(a: Any, b: Any) -> BatchedArray:
    rank = max(a.ndim, b.ndim)
    if min(a.ndim, b.ndim) < 2:
        raise Unbatchable("a product with a vector")
    left, right = (_beside(x[(None,) * (rank - x.ndim) + (...,)]).transpose(rank, *range(rank)) for x in (a, b))
    return BatchedArray((left @ right).transpose(*range(1, rank + 1), 0))


def _elementwise(function: Any, *operands: Any) -> BatchedArray:
    return BatchedArray(function(*map(_beside, operands)))


def _filled(function: Any, x: BatchedArray, *value: float, shape: Any = None, **how: Any) -> BatchedArray:
    shape = x.shape if shape is None else _spread([shape])
    return BatchedArray(function(x.data, *value, shape=(*shape, x.data.shape[-1]), **how))


def _joined(function: Any, parts: Sequence[Any], axis: int = 0) -> BatchedArray:
    cases = next(part.data.shape[-1] for part in parts if isinstance(part, BatchedArray))
    return BatchedArray(function([data_of(part, cases) for part in parts], axis=axis - (axis < 0)))


def _expanded(function: Any, x: BatchedArray, axis: int | Sequence[int]) -> BatchedArray:
    return BatchedArray(function(x.data, tuple(new - (new < 0) for new in _spread([axis]))))


_RULES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.where, np.clip), _elementwise),
    **dict.fromkeys((np.zeros_like, np.ones_like, np.full_like), _filled),
    **dict.fromkeys((np.concatenate, np.stack), _joined),
    **dict.fromkeys((np.cumsum, np.sort, np.flip), lambda f, x, axis: BatchedArray(f(x.data, axis=x.axes(axis)))),
    np.expand_dims: _expanded,
    np.shape: lambda f, x: x.shape,
    np.moveaxis: lambda f, x, source, to: BatchedArray(f(x.data, x.axes(source), x.axes(to))),
    np.broadcast_to: lambda f, x, shape: BatchedArray(f(x.data, (*shape, x.data.shape[-1]))),
    np.split: lambda f, x, cuts, axis=0: [BatchedArray(part) for part in f(x.data, cuts, axis=x.axes(axis))],
}


@logistic.register
def _logistic(x: BatchedArray) -> tuple[BatchedArray, BatchedArray]:
    """By the rule of the data, which may be Dual."""
    rising, falling = logistic(x.data)
    return BatchedArray(rising), BatchedArray(falling)


@table.register
def _table(like: BatchedArray, values: Any) -> Any:
    return table(like.data, values)
