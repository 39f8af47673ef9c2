"""What joins layers in a model: residuals, gates, scalars and transposes."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, broadcast, unbroadcast
from layerdiff.reference.axes import require_dim
from layerdiff.reference.definition import Result, op, require


@op
def add(x: Array, other: Array, alpha: float = 1.0) -> Result:
    """x + α · other. The two broadcast."""
    _require_broadcast(x, other)

    def scaled(term: Array) -> Array:
        return term if alpha == 1 else alpha * term

    return x + scaled(other), lambda dy: (unbroadcast(dy, x.shape), unbroadcast(scaled(dy), other.shape))


@op
def multiply(x: Array, other: Array) -> Result:
    """x · other elementwise. The two broadcast."""
    _require_broadcast(x, other)
    return x * other, lambda dy: (unbroadcast(dy * other, x.shape), unbroadcast(dy * x, other.shape))


@op
def rescale(x: Array, factor: float, divide: bool = False) -> Result:
    """x · factor, or x / factor. The factor is a Python number, and so a constant to a compiler."""
    if divide:
        return x / factor, lambda dy: (dy / factor,)
    return x * factor, lambda dy: (dy * factor,)


@op
def transpose(x: Array, dim0: int = -2, dim1: int = -1) -> Result:
    """x with two axes swapped."""
    require_dim(x, dim0)
    require_dim(x, dim1)
    return x.swapaxes(dim0, dim1), lambda dy: (dy.swapaxes(dim0, dim1),)


def _require_broadcast(x: Array, other: Array) -> None:
    require(broadcast(x.shape, other.shape) is not None, f"other {other.shape} does not broadcast with x {x.shape}")
