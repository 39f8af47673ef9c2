"""Products of three factors, taken in the other order. Its intermediates may cancel where the reference's do not."""

from __future__ import annotations

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.linear import bilinear, linear, lora_linear


@standard(lora_linear)
def lora_by_merging(x: Array, weight: Array, lora_a: Array, lora_b: Array, bias: Array | None, scale: float) -> Result:
    y, merged_pullback = linear(x, weight + scale * (lora_b @ lora_a), bias)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dx, dweight, dbias = merged_pullback(dy)
        return dx, dweight, lora_b.T @ (scale * dweight), (scale * dweight) @ lora_a.T, dbias

    return y, pullback


@standard(bilinear)
def bilinear_by_one_input(x: Array, input2: Array, weight: Array, bias: Array | None) -> Result:
    """x meets the weight first, and input2 meets the result."""
    outputs, first, second = weight.shape
    half, half_pullback = linear(x, weight.swapaxes(1, 2).reshape(outputs * second, first))
    matrices, row = half.reshape(*x.shape[:-1], outputs, second), input2[..., None, :]
    y = (matrices * row).sum(axis=-1)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dx, dweight, _ = half_pullback((dy[..., None] * row).reshape(half.shape))
        dweight = dweight.reshape(outputs, second, first).swapaxes(1, 2)
        return dx, (dy[..., None] * matrices).sum(axis=-2), dweight, dy.sum(axis=tuple(range(dy.ndim - 1)))

    return y if bias is None else y + bias, pullback
