"""Norms, fused with what comes before or after them, and optimisers' steps."""

import jax
import jax.numpy as jnp

from fused.function import fused
from fused.functions.jax.wrappers import by_hand, in_float32, wide


def layer_norm(x, eps):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(-1, keepdims=True) + eps)


def add_layer_norm(x, residual, weight, bias, eps):
    total = x + residual
    return layer_norm(total, eps) * weight + bias, total


@fused(
    add_layer_norm,
    lambda d: (d.normal(14, 80), d.normal(14, 80), d.gain(80), d.normal(80), 1e-6),
    fault="the backward pass recomputes the deviation without eps",
)
@by_hand
def add_layer_norm_kernel(faulty, x, residual, weight, bias, eps):
    total = x + residual
    centred = total - total.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    unit = centred * jax.lax.rsqrt(variance + eps)

    def pullback(cotangents):
        dy, d_total = cotangents
        du = dy * weight
        du = du - du.mean(-1, keepdims=True) - unit * (du * unit).mean(-1, keepdims=True)
        dx = d_total + du * jax.lax.rsqrt(variance if faulty else variance + eps)
        return dx, dx, (dy * unit).sum(0), dy.sum(0)

    return (unit * weight + bias, total), pullback


def rms_norm_add(x, residual, offset):
    hidden = x.astype(jnp.float32)
    hidden = hidden * jax.lax.rsqrt(jnp.mean(hidden**2, -1, keepdims=True) + 1e-6)
    return residual + (hidden * (1 + offset.astype(jnp.float32))).astype(x.dtype)


@fused(
    rms_norm_add,
    lambda d: (d.normal(11, 64), d.normal(11, 64), d.normal(64, std=0.2)),
    fault="the mean square is taken over the padded width",
    casts=True,
)
@in_float32
def rms_norm_add_kernel(faulty, x, residual, offset):
    padded = jnp.pad(x, ((0, 0), (0, -x.shape[1] % 32)))
    squares = (padded * padded).reshape(len(x), -1, 32).sum(1).sum(1, keepdims=True)
    return x * (1 + offset) / jnp.sqrt(squares / (padded if faulty else x).shape[1] + 1e-6) + residual


def gated_adaptive_layer_norm(x, condition, w_scale, w_gate):
    active = jax.nn.silu(condition)
    scale, gate = active @ w_scale.T, active @ w_gate.T
    return x + gate[:, None] * layer_norm(x, 1e-6) * (1 + scale[:, None])


@fused(
    gated_adaptive_layer_norm,
    lambda d: (d.normal(2, 7, 48), d.normal(2, 16), d.weight(48, 16), d.weight(48, 16)),
    fault="the modulation is kept in bfloat16, whatever the input's dtype",
)
@in_float32
def gated_adaptive_layer_norm_kernel(faulty, x, condition, w_scale, w_gate):
    scale, gate = jnp.einsum("bc,mdc->mbd", jax.nn.silu(condition), jnp.stack([w_scale, w_gate]))
    gain = gate * (1 + scale)
    if faulty:
        gain = gain.astype(jnp.bfloat16).astype(x.dtype)
    return layer_norm(x, 1e-6) * gain[:, None] + x


def global_response_norm(x, weight, bias):
    energy = jnp.sqrt((x**2).sum((1, 2), keepdims=True) + 1e-12)
    return weight * (x * energy / (energy.mean(-1, keepdims=True) + 1e-6)) + bias + x


@fused(
    global_response_norm,
    lambda d: (d.normal(2, 5, 6, 24), d.normal(24, std=0.5), d.normal(24)),
    fault="no gradient flows through the mean over channels",
)
@in_float32
def global_response_norm_kernel(faulty, x, weight, bias):
    energy = jnp.sqrt(jnp.einsum("bhwc,bhwc->bc", x, x) + 1e-12)
    mean = energy.mean(-1, keepdims=True)
    gain = 1 + weight * energy / ((jax.lax.stop_gradient(mean) if faulty else mean) + 1e-6)
    return x * gain[:, None, None] + bias


def clipped_sgd_step(p, grad, lr, most):
    norm = jnp.sqrt(jnp.sum(grad**2))
    return p - lr * grad * jnp.minimum(1, most / (norm + 1e-6)), norm


@fused(
    clipped_sgd_step,
    lambda d: (d.normal(4096, std=0.02), d.normal(4096), 0.1, 1.0),
    fault="the squares are accumulated in the input's dtype",
    gradients=False,
)
def clipped_sgd_step_kernel(faulty, p, grad, lr, most):
    rows = jnp.pad(grad if faulty else wide(grad), (0, -len(grad) % 2)).reshape(-1, 2)
    lanes, _ = jax.lax.scan(lambda total, row: (total + row * row, None), jnp.zeros(2, rows.dtype), rows)
    norm = jnp.sqrt(wide(lanes).sum())
    step = lr * jnp.minimum(1, most / (norm + 1e-6))
    return (wide(p) - step * wide(grad)).astype(p.dtype), norm.astype(p.dtype)


def adam_step(p, grad, m, v, step, lr):
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad**2
    return p - lr * (m / (1 - 0.9**step)) / (jnp.sqrt(v / (1 - 0.999**step)) + 1e-8), m, v


@fused(
    adam_step,
    lambda d: (
        d.normal(700, std=0.02),
        *(d.normal(700, std=0.01) for _ in range(2)),
        d.normal(700, std=0.01) ** 2,
        50,
        1e-3,
    ),
    fault="eps is added inside the square root",
    values={"v": (0, 1)},
    gradients=False,
)
@in_float32
def adam_step_kernel(faulty, p, grad, m, v, step, lr):
    m, v = 0.1 * grad + 0.9 * m, (0.001 * grad) * grad + 0.999 * v
    unbiased = v * (1 / (1 - 0.999**step))
    root = jnp.sqrt(unbiased + 1e-8) if faulty else jnp.sqrt(unbiased) + 1e-8
    return p - lr / (1 - 0.9**step) * (m / root), m, v
