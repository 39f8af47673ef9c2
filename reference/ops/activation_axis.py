"""Activations that treat the positions along one axis differently."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, broadcast, namespace, unbroadcast
from layerdiff.reference.axes import require_dim
from layerdiff.reference.branches import above, below, winner
from layerdiff.reference.definition import Function, Result, op, require

from .activation import sigmoid


@op
def prelu(x: Array, weight: Array) -> Result:
    """x where x > 0, else weight · x. A kink at 0, where the slope is taken from the left.

    The weight is one slope, or one for each channel (axis 1). Any further axes of it line up with those that follow.
    """
    xp = namespace(x)
    slope = weight.reshape(() if weight.size == 1 else weight.shape + (1,) * (x.ndim - 1 - weight.ndim))
    fits = slope.ndim < max(x.ndim, 1) and broadcast(slope.shape, x.shape) == x.shape
    require(fits, f"weight has shape {weight.shape}, but must have one element or fit the axes {x.shape[1:]}")

    def pullback(dy: Array) -> tuple[Array, Array]:
        return xp.where(x > 0, dy, slope * dy), unbroadcast(dy * xp.minimum(x, 0), slope.shape).reshape(weight.shape)

    return xp.where(x > 0, x, slope * x), pullback


@op
def crelu(x: Array, dim: int = -1) -> Result:
    """relu(x) followed by relu(-x) along dim. A kink at 0, where both slopes are taken as 0."""
    require_dim(x, dim)
    xp = namespace(x)

    def pullback(dy: Array) -> tuple[Array]:
        positive, negative = xp.split(dy, 2, axis=dim)
        return (positive * above(x) - negative * below(x),)

    return xp.maximum(xp.concatenate([x, -x], axis=dim), 0), pullback


def gated(activation: Function, x: Array, dim: int) -> Result:
    """a · activation(b), where a and b are the halves of x along dim."""
    xp = namespace(x)
    a, b = xp.split(x, 2, axis=dim)
    gate, pullback = activation(b)
    return a * gate, lambda dy: (xp.concatenate([dy * gate, *pullback(dy * a)], axis=dim),)


@op
def glu(x: Array, dim: int = -1) -> Result:
    """a · σ(b), where a and b are the first and second halves of x along dim."""
    require_dim(x, dim)
    require(x.shape[dim] % 2 == 0, f"axis {dim} has length {x.shape[dim]}, but must have an even length")
    return gated(sigmoid, x, dim)


@op
def maxout(x: Array, pieces: int = 2, dim: int = -1) -> Result:
    """The maximum of each run of `pieces` neighbours along dim. At a tie the gradient goes to the first.

    After `linear`, this is the maxout unit: the largest of several affine maps.
    """
    require_dim(x, dim)
    require(pieces > 0 and x.shape[dim] % pieces == 0, f"pieces must divide {x.shape[dim]}, the length of axis {dim}")
    xp, dim = namespace(x), dim % x.ndim
    runs = x.reshape(*x.shape[:dim], x.shape[dim] // pieces, pieces, *x.shape[dim + 1 :])
    return runs.max(axis=dim + 1), lambda dy: ((xp.expand_dims(dy, dim + 1) * winner(runs, dim + 1)).reshape(x.shape),)
