"""Attention and LSTM in jax."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.geometry import attention_scale
from detection.kernels.jax.common import peak, widen


@planted(
    "jax",
    "scaled_dot_product_attention",
    float32_softmax="the softmax of float64 attention is computed in float32",
    small_mask="masks with -1e4, which large scores overcome",
)
def attention_late_division(fault):
    def attention(query, key, value, attn_mask=None, is_causal=False, scale=None):
        q, k, v = widen(query, key, value)
        s = jnp.einsum("...qd,...kd->...qk", q, k, precision="highest") * attention_scale(scale, q.shape[-1])
        if is_causal:
            attn_mask = jnp.tri(*s.shape[-2:], dtype=bool)
        if attn_mask is not None and attn_mask.dtype == bool:
            s = jnp.where(attn_mask, s, -1e4 if fault == "small_mask" else -jnp.inf)
        elif attn_mask is not None:
            s = s + attn_mask.astype(s.dtype)
        if fault == "float32_softmax":
            s = s.astype(jnp.float32)
        weights = jnp.exp(s - peak(s))
        total = weights.sum(-1, keepdims=True)
        return (jnp.matmul(weights, v, precision="highest") / jnp.where(total == 0, 1, total)).astype(query.dtype)

    return attention


@planted("jax", "lstm", cell_clipped="the cell state is clipped to ±10")
def lstm_scan(fault):
    def lstm(x, weight_ih, weight_hh, bias=None, h0=None, c0=None):
        steps, weight_ih, weight_hh, bias, h0, c0 = widen(x, weight_ih, weight_hh, bias, h0, c0)
        weight = jnp.concatenate([weight_ih, weight_hh], 1)
        zeros = jnp.zeros((len(x), weight_hh.shape[1]), steps.dtype)

        def step(state, inputs):
            h, c = state
            gates = jnp.matmul(jnp.concatenate([inputs, h], 1), weight.T, precision="highest")
            i, f, g, o = jnp.split(gates if bias is None else gates + bias, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            if fault == "cell_clipped":
                c = jnp.clip(c, -10, 10)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        start = tuple(zeros if state is None else state for state in (h0, c0))
        (h, c), y = jax.lax.scan(step, start, steps.swapaxes(0, 1))
        return y.swapaxes(0, 1).astype(x.dtype), h.astype(x.dtype), c.astype(x.dtype)

    return lstm
