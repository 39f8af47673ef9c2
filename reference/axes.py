"""The option `dim`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from .arrays import Array
from .definition import require

Dims: TypeAlias = int | Sequence[int] | None  # None stands for all axes


def require_dim(x: Array, dim: int) -> None:
    require(-x.ndim <= dim < x.ndim, f"dim {dim} is out of range for an array of rank {x.ndim}")


def axes_of(x: Array, dim: Dims) -> tuple[int, ...]:
    """The axes that `dim` names, counted from the first and in order."""
    dims = range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else (dim,)
    for each in dims:
        require_dim(x, each)
    axes = tuple(sorted({each % x.ndim for each in dims}))
    require(len(axes) == len(dims), f"dim {dim} names an axis twice")
    return axes
