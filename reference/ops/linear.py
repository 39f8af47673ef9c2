"""Linear maps."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, broadcast, transposed, unbroadcast
from layerdiff.reference.axes import require_dim
from layerdiff.reference.definition import Result, op, require, require_shape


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


@op
def bilinear(x: Array, input2: Array, weight: Array, bias: Array | None = None) -> Result:
    """yₖ = xᵀ·Wₖ·input2 + bₖ over the last axes: a linear map of the outer product. The weight is (out, in1, in2)."""
    require(x.ndim >= 1 and input2.ndim >= 1 and weight.ndim == 3, "each input must have an axis, and weight three")
    require_shape("input2", input2, (*x.shape[:-1], input2.shape[-1]))
    require_shape("weight", weight, (len(weight), x.shape[-1], input2.shape[-1]))
    column, row = x[..., :, None], input2[..., None, :]
    outer, pairs = column * row, math.prod(weight.shape[1:])
    y, linear_pullback = linear(outer.reshape(*x.shape[:-1], pairs), weight.reshape(len(weight), pairs), bias)

    def pullback(dy: Array) -> tuple[Array, Array, Array, Array]:
        douter, dweight, dbias = linear_pullback(dy)
        douter = douter.reshape(outer.shape)
        return (douter * row).sum(axis=-1), (douter * column).sum(axis=-2), dweight.reshape(weight.shape), dbias

    return y, pullback


@op
def lora_linear(
    x: Array, weight: Array, lora_a: Array, lora_b: Array, bias: Array | None = None, scale: float = 1.0
) -> Result:
    """x·Wᵀ + b + scale · x·Aᵀ·Bᵀ, with A (rank, in) and B (out, rank). The scale is often written α / rank."""
    base, base_pullback = linear(x, weight, bias)
    require(lora_a.ndim == 2, "lora_a must have two axes")
    require_shape("lora_a", lora_a, (len(lora_a), x.shape[-1]))
    require_shape("lora_b", lora_b, (len(weight), len(lora_a)))
    low, down_pullback = linear(x, lora_a)
    update, up_pullback = linear(low, lora_b)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dx, dweight, dbias = base_pullback(dy)
        dlow, db, _ = up_pullback(scale * dy)
        dx_update, da, _ = down_pullback(dlow)
        return dx + dx_update, dweight, da, db, dbias

    return base + scale * update, pullback


@op
def batched_matmul(x: Array, other: Array, transpose_x: bool = False, transpose_other: bool = False) -> Result:
    """The product of the matrices in the last two axes, either of them transposed first. The other axes broadcast."""
    require(x.ndim >= 2 and other.ndim >= 2, "x and other must each have at least two axes")
    a, b = transposed(x) if transpose_x else x, transposed(other) if transpose_other else other
    require(a.shape[-1] == b.shape[-2], f"cannot multiply matrices of shapes {a.shape[-2:]} and {b.shape[-2:]}")
    require(broadcast(a.shape[:-2], b.shape[:-2]) is not None, "the batch axes of x and other must broadcast")

    def pullback(dy: Array) -> tuple[Array, Array]:
        da, db = unbroadcast(dy @ transposed(b), a.shape), unbroadcast(transposed(a) @ dy, b.shape)
        return transposed(da) if transpose_x else da, transposed(db) if transpose_other else db

    return a @ b, pullback


@op
def bias_add(x: Array, bias: Array, dim: int = -1) -> Result:
    """x + b, with one bias for each position along dim."""
    require_dim(x, dim)
    require_shape("bias", bias, (x.shape[dim],))
    shape = bias.shape + (1,) * (x.ndim - 1 - dim % x.ndim)
    return x + bias.reshape(shape), lambda dy: (dy, unbroadcast(dy, shape).reshape(bias.shape))


@op
def scale(x: Array, weight: Array, bias: Array | None = None) -> Result:
    """x · w + b elementwise. The weight broadcasts against x, and the bias has the weight's shape."""
    require(broadcast(x.shape, weight.shape) is not None, f"weight {weight.shape} does not broadcast with x {x.shape}")
    require_shape("bias", bias, weight.shape)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        return unbroadcast(dy * weight, x.shape), unbroadcast(dy * x, weight.shape), unbroadcast(dy, weight.shape)

    return x * weight if bias is None else x * weight + bias, pullback
