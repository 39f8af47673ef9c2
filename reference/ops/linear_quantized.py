"""Products whose factors are kept in few bits."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace, transposed, unbroadcast
from layerdiff.reference.branches import sign
from layerdiff.reference.definition import Function, Result, op, require, require_shape

from .linear import linear


def _scaled(name: str, x: Array, scale: Array) -> Result:
    """x times one scale, or times one for each block of each row."""
    if not scale.ndim:
        return x * scale, lambda dy: (dy * scale, (dy * x).sum())
    blocks = scale.shape[-1]
    require_shape(name, scale, (*x.shape[:-1], blocks))
    require(blocks and x.shape[-1] % blocks == 0, f"{name} has {blocks} blocks, which do not divide {x.shape[-1]}")
    split = x.reshape(*scale.shape, x.shape[-1] // blocks)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dy = dy.reshape(split.shape)
        return (dy * scale[..., None]).reshape(x.shape), (dy * split).sum(axis=-1)

    return (split * scale[..., None]).reshape(x.shape), pullback


@op
def scaled_matmul(x: Array, weight: Array, x_scale: Array, weight_scale: Array, bias: Array | None = None) -> Result:
    """(x · x_scale)(weight · weight_scale)ᵀ + b, for x ([B,] M, K) and weight ([B,] N, K).

    A scale is one number, or has its tensor's shape but for the last axis. It then has one entry for each of the equal
    blocks of a row, so that a single column scales whole rows.
    """
    require(x.ndim >= 2 and weight.ndim == x.ndim, "x and weight must have the same number of axes, at least two")
    require_shape("weight", weight, (*x.shape[:-2], weight.shape[-2], x.shape[-1]))
    require_shape("bias", bias, weight.shape[-2:-1])
    (a, a_back), (b, b_back) = _scaled("x_scale", x, x_scale), _scaled("weight_scale", weight, weight_scale)
    y = a @ transposed(b)

    def pullback(dy: Array) -> tuple[Array, ...]:
        (dx, dx_scale), (dweight, dweight_scale) = a_back(dy @ b), b_back(transposed(dy) @ a)
        return dx, dweight, dx_scale, dweight_scale, unbroadcast(dy, y.shape[-1:])

    return y if bias is None else y + bias, pullback


def mean_size(weight: Array) -> Array:
    return abs(weight).sum() / max(weight.size, 1)


def ternary(weight: Array, threshold: Array | float) -> Array:
    xp = namespace(weight)
    return xp.where(abs(weight) > threshold, xp.sign(weight), 0)


def ternary_product(
    quantize: Function, x: Array, weight: Array, bias: Array | None, threshold: float | None, straight_through: bool
) -> Result:
    """`ternary_dense`, with `quantize` in place of `ternary`."""
    require(threshold is None or threshold >= 0, f"threshold must not be negative, but is {threshold}")
    gain = mean_size(weight) if threshold is None else 1
    product, product_back = linear(x, quantize(weight, gain / 2 if threshold is None else threshold))
    require_shape("bias", bias, weight.shape[:1])

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dx, through, _ = product_back(dy * gain)
        dweight = through if straight_through else namespace(weight).zeros_like(weight)
        if threshold is None:
            dweight = dweight + sign(weight) * ((dy * product).sum() / max(weight.size, 1))
        return dx, dweight, unbroadcast(dy, weight.shape[:1])

    return product * gain if bias is None else product * gain + bias, pullback


@op
def ternary_dense(
    x: Array, weight: Array, bias: Array | None = None, threshold: float | None = None, straight_through: bool = True
) -> Result:
    """x·Tᵀ + b, where T is the sign of each weight that is larger than the threshold, and 0 elsewhere.

    Without a threshold it is β/2, where β = mean|W|, and the product is scaled by β. With `straight_through`, the
    pullback takes T for W.
    """
    return ternary_product(ternary, x, weight, bias, threshold, straight_through)
