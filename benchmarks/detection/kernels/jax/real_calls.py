"""jax kernels whose faults need calls as programs make them."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.jax.common import peak, widen


@planted("jax", "leaky_relu", primal="the primal, which runs when nothing is differentiated, keeps the default slope")
def real_leaky_relu_custom_vjp(fault):
    def leaky_relu(x, negative_slope=0.01):
        @jax.custom_vjp
        def rectify(wide):
            return jnp.where(wide > 0, wide, wide * (0.01 if fault == "primal" else negative_slope))

        def forward(wide):
            slopes = jnp.where(wide > 0, 1, jnp.full_like(wide, negative_slope))
            return wide * slopes, slopes

        rectify.defvjp(forward, lambda slopes, dy: (dy * slopes,))
        return rectify(widen(x)).astype(x.dtype)

    return leaky_relu


@planted("jax", "log_softmax", vmap_rule="the vmap rule shares one normaliser among the whole batch")
def real_log_softmax_custom_vmap(fault):
    def formula(rows, axes=-1):
        shifted = rows - peak(rows, axes)
        return shifted - jnp.log(jnp.exp(shifted).sum(axes, keepdims=True))

    batchable = jax.custom_batching.custom_vmap(lambda rows: formula(rows))
    batchable.def_vmap(lambda size, batched, rows: (formula(rows, (0, -1) if fault == "vmap_rule" else -1), True))

    @jax.custom_jvp
    def normalise(rows):
        return batchable(rows)

    @normalise.defjvp
    def tangent(primals, tangents):
        y, (t,) = normalise(*primals), tangents
        return y, t - (jnp.exp(y) * t).sum(-1, keepdims=True)

    return lambda x: normalise(widen(x)).astype(x.dtype)


@planted("jax", "pad_constant", negative_padding="a negative width at the start crops the end instead")
def real_pad_constant_lax(fault):
    def pad_constant(x, pad):
        widths = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
        if fault == "negative_padding":
            widths = [(max(before, 0), after + min(before, 0)) for before, after in widths]
        config = [(0, 0, 0)] * (x.ndim - len(widths)) + [(before, after, 0) for before, after in widths]
        return jax.lax.pad(x, jnp.zeros((), x.dtype), config)

    return pad_constant
