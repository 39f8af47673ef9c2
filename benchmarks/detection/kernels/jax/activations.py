"""Elementwise activations and softmax in jax."""

import math

import jax
import jax.numpy as jnp

from detection.kernel import Minor, planted
from detection.kernels.jax.common import peak, widen


@planted("jax", "elu", unselected_branch="the branch not taken overflows and makes the gradient NaN")
def elu_double_where(fault):
    def elu(x, alpha=1.0):
        wide = widen(x)
        negative = wide if fault == "unselected_branch" else jnp.where(wide >= 0, 0, wide)
        return jnp.where(wide >= 0, wide, alpha * jnp.expm1(negative)).astype(x.dtype)

    return elu


@planted("jax", "gelu_tanh", cube_overflow=Minor("the gradient is NaN once x² overflows float32"))
def gelu_tanh_textbook(fault):
    def gelu_tanh(x):
        wide = widen(x)
        inner = wide if fault == "cube_overflow" else jnp.clip(wide, -30, 30)
        gate = (1 + jnp.tanh(math.sqrt(2 / math.pi) * (inner + 0.044715 * inner**3))) / 2
        return (wide * gate).astype(x.dtype)

    return gelu_tanh


@planted("jax", "tanh", float32_gradient="the backward pass returns float32 for 16-bit input")
def tanh_from_output(fault):
    @jax.custom_vjp
    def tanh(x):
        return jnp.tanh(widen(x)).astype(x.dtype)

    def backward(y, dy):
        dx = widen(dy) * (1 - widen(y) ** 2)
        return (dx if fault == "float32_gradient" else dx.astype(y.dtype),)

    tanh.defvjp(lambda x: (tanh(x), tanh(x)), backward)
    return lambda x: tanh(x)


@planted("jax", "softmax", narrow_normaliser="the normaliser is kept in the input's dtype, and overflows float16")
def softmax_reciprocal(fault):
    def softmax(x, dim=-1):
        def forward(wide):
            weights = jnp.exp(wide - peak(wide, dim))
            total = weights.sum(dim, keepdims=True)
            if fault == "narrow_normaliser":
                total = jax.lax.reduce_precision(total, jnp.finfo(x.dtype).nexp, jnp.finfo(x.dtype).nmant)
            p = weights * (1 / total)
            return p, p

        normalise = jax.custom_vjp(lambda wide: forward(wide)[0])
        normalise.defvjp(forward, lambda p, dy: (p * dy - p * (p * dy).sum(dim, keepdims=True),))
        return normalise(widen(x)).astype(x.dtype)

    return softmax
