"""Gated MLPs, adapters, experts and quantised weights."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from fused.function import fused
from fused.functions.jax.wrappers import by_hand, in_float32, tiles


def gelu_and_slope(x, cubic_slope=3 * 0.044715):
    root = math.sqrt(2 / math.pi)
    s = jax.nn.sigmoid(2 * root * x * (1 + 0.044715 * x * x))
    return x * s, s + x * s * (1 - s) * 2 * root * (1 + cubic_slope * x * x)


def geglu_mlp(x, w_gate, w_up, w_down):
    return (jax.nn.gelu(x @ w_gate.T) * (x @ w_up.T)) @ w_down.T


@fused(
    geglu_mlp,
    lambda d: (d.normal(12, 32), d.weight(48, 32), d.weight(48, 32), d.weight(32, 48)),
    fault="the slope of gelu's cubic term lacks its factor of 3",
)
@by_hand
def geglu_mlp_kernel(faulty, x, w_gate, w_up, w_down):
    gate, up = jnp.split(x @ jnp.concatenate([w_gate, w_up]).T, 2, -1)
    active, slope = gelu_and_slope(gate, 0.044715) if faulty else gelu_and_slope(gate)

    def pullback(dy):
        d_hidden = dy @ w_down
        d_gate, d_up = d_hidden * up * slope, d_hidden * active
        return d_gate @ w_gate + d_up @ w_up, d_gate.T @ x, d_up.T @ x, dy.T @ (active * up)

    return (active * up) @ w_down.T, pullback


def clamped_swiglu(gate, up, limit):
    gate, up = jnp.minimum(gate, limit), jnp.clip(up, -limit, limit)
    return gate * jax.nn.sigmoid(1.702 * gate) * (up + 1)


@fused(
    clamped_swiglu,
    lambda d: (d.normal(14, 72), d.normal(14, 72), 7.0),
    fault="the gradient passes through the gate's clamp",
)
@by_hand
def clamped_swiglu_kernel(faulty, gate, up, limit):
    g, u = jnp.minimum(gate, limit), jnp.clip(up, -limit, limit) + 1
    s = jax.nn.sigmoid(1.702 * g)

    def pullback(dy):
        # Half at the kink, as jax's own minimum gives.
        gate_open = 1 if faulty else jnp.heaviside(limit - gate, 0.5)
        return dy * u * s * (1 + 1.702 * g * (1 - s)) * gate_open, dy * g * s * jnp.heaviside(limit - abs(up), 0.5)

    return (g * u) * s, pullback


def bias_gelu_residual(x, bias, residual):
    return residual + jax.nn.gelu(x + bias)


@fused(
    bias_gelu_residual,
    lambda d: (d.normal(32, 40), d.normal(40), d.normal(32, 40)),
    fault="the last tile is moved back to fit, so the bias's gradient counts some rows twice",
)
@by_hand
def bias_gelu_residual_kernel(faulty, x, bias, residual):
    active, slope = gelu_and_slope(x + bias)

    def pullback(dy):
        dx = dy * slope
        parts = [dx[max(t.stop - 16, 0) : t.stop] if faulty else dx[t] for t in tiles(len(x), 16)]
        return dx, sum(part.sum(0) for part in parts), dy

    return active + residual, pullback


def dora(x, weight, a, b, magnitude, scale):
    """LoRA whose merged rows have a learnt length."""
    merged = weight + scale * b @ a
    return x @ (magnitude[:, None] * merged / jnp.sqrt((merged**2).sum(1, keepdims=True) + 1e-6)).T


@fused(
    dora,
    lambda d: (d.normal(10, 32), d.weight(24, 32), d.weight(4, 32), d.normal(24, 4, std=0.02), d.gain(24), 2.0),
    fault="the rows' norms leave out the adapter's scale",
)
@in_float32
def dora_kernel(faulty, x, weight, a, b, magnitude, scale):
    merged = weight + (1 if faulty else scale) * (b @ a)
    gain = magnitude * jax.lax.rsqrt(jnp.einsum("oi,oi->o", merged, merged) + 1e-6)
    return (x @ weight.T + scale * (x @ a.T) @ b.T) * gain


def mixture_of_experts(x, weights, experts, gates):
    every = jax.nn.silu(jnp.einsum("ti,eoi->teo", x, weights))
    return jnp.einsum("tk,tke,teo->to", gates, jax.nn.one_hot(experts, len(weights), dtype=x.dtype), every)


@fused(
    mixture_of_experts,
    lambda d: (d.normal(18, 16), d.weight(5, 12, 16), d.integers(18, 2, below=5), d.uniform(18, 2, low=0.1, high=0.9)),
    fault="tokens that share an expert overwrite each other's gradient",
    values={"gates": (0, 1)},
)
@by_hand
def mixture_of_experts_kernel(faulty, x, weights, experts, gates):
    chosen = weights.at[experts].get(mode="fill", fill_value=0)
    z = jnp.einsum("ti,tkoi->tko", x, chosen)
    s = jax.nn.sigmoid(z)

    def pullback(dy):
        dz = dy[:, None] * gates[..., None] * s * (1 + z * (1 - s))
        slots = jnp.zeros_like(weights).at[experts]
        d_weights = (slots.set if faulty else slots.add)(jnp.einsum("tko,ti->tkoi", dz, x))
        return jnp.einsum("tko,tkoi->ti", dz, chosen), d_weights, jnp.einsum("to,tko->tk", dy, z * s)

    return (gates[..., None] * z * s).sum(1), pullback


def int8_linear(x, codes, zero, scale):
    return x @ ((codes.astype(x.dtype) - zero[:, None].astype(x.dtype)) * scale[:, None]).T


@fused(
    int8_linear,
    lambda d: (
        d.normal(9, 48),
        d.integers(20, 48, low=-128, below=128, dtype=np.int8),
        d.integers(20, low=-3, below=4, dtype=np.int8),
        d.uniform(20, low=0.001, high=0.004),
    ),
    fault="the zero point is subtracted in int8, which wraps",
)
@in_float32
def int8_linear_kernel(faulty, x, codes, zero, scale):
    steps = (codes if faulty else codes.astype(jnp.int32)) - zero[:, None]
    return sum(x[:, tile] @ steps[:, tile].T.astype(x.dtype) for tile in tiles(x.shape[1], 32)) * scale
