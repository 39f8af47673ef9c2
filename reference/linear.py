"""Linear maps."""

from __future__ import annotations

import math

from .arrays import Array
from .definition import Result, op, require, require_shape


@op
def linear(x: Array, weight: Array, bias: Array | None = None) -> Result:
    """x·Wᵀ + b over the last axis of x. The weight is (out, in)."""
    require(x.ndim >= 1 and weight.ndim == 2, "x must have at least one axis, and weight two")
    outputs, inputs = weight.shape[0], x.shape[-1]
    require_shape("weight", weight, (outputs, inputs))
    require_shape("bias", bias, (outputs,))
    rows = x.reshape(math.prod(x.shape[:-1]), inputs)
    y = rows @ weight.T if bias is None else rows @ weight.T + bias

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dy = dy.reshape(y.shape)
        return (dy @ weight).reshape(x.shape), dy.T @ rows, dy.sum(axis=0)

    return y.reshape(*x.shape[:-1], outputs), pullback
