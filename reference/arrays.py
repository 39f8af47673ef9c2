"""The array namespace, and the few array operations that several families share."""

from __future__ import annotations

import importlib
import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or CuPy array
Indices: TypeAlias = Any  # an integer array that selects, and so is never turned into floats
Added: TypeAlias = Any  # an optional tensor that an op gained after its release


def namespace(*arrays: Array) -> Any:
    """CuPy if any of the arrays belongs to it, and otherwise NumPy."""
    cupy = sys.modules.get("cupy")  # there is no CuPy array before CuPy is imported
    return cupy if cupy and any(isinstance(x, cupy.ndarray) for x in arrays) else np


def as_array(xp: Any, x: Any) -> Array:
    """An object that has NumPy's operators through its mixin stands for an array, and is left as it is."""
    return x if isinstance(x, np.lib.mixins.NDArrayOperatorsMixin) else xp.asanyarray(x)


def on_host(x: Array) -> Array:
    return x if namespace(x) is np else x.get()


def bare(x: Array) -> Array:
    """The numbers alone, so that what is computed from them has neither the judge's noise nor a tangent."""
    return namespace(x).asarray(x).real  # a dual number keeps its tangent in the imaginary part


def erfc(x: Array) -> Array:
    special = importlib.import_module("scipy.special" if namespace(x) is np else "cupyx.scipy.special")
    return special.erfc(x.astype("float64")).astype(x.dtype)  # SciPy refuses long double


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that these broadcast to, if there is one."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """The pullback of broadcasting: sum over each axis that was added or stretched."""
    added = gradient.ndim - len(shape)
    axes = tuple(axis for axis, size in enumerate(gradient.shape) if axis < added or shape[axis - added] != size)
    return gradient.sum(axis=axes).reshape(shape) if axes else gradient


def scatter_add(values: Array, index: Indices, size: int) -> Array:
    """The pullback of `x[index]`, for x of length `size`."""
    xp = namespace(values)
    total = xp.zeros_like(values, shape=(size, *values.shape[index.ndim :]))
    xp.add.at(total, index, values)
    return total


def transposed(x: Array) -> Array:
    """Each matrix of a batch, transposed."""
    return x.swapaxes(-1, -2)
