"""Scans and convolutions along a sequence."""

import jax
import jax.numpy as jnp

from fused.function import fused
from fused.functions.jax.wrappers import by_hand, in_float32


def linear_recurrence(decay, drive, reverse=False):
    """h[t] = decay[t] h[t - 1] + drive[t], in logarithmic depth."""

    def join(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    return jax.lax.associative_scan(join, (decay, drive), reverse=reverse)[1]


def minimal_gru(gate, candidate, starts):
    """The state is cleared where a new document starts."""

    def step(h, inputs):
        g, c, start = inputs
        h = jax.nn.sigmoid(-g) * jnp.where(start, 0, h) + jax.nn.sigmoid(g) * c
        return h, h

    return jax.lax.scan(step, jnp.zeros_like(gate[0]), (gate, candidate, starts))[1]


@fused(
    minimal_gru,
    lambda d: (d.normal(24, 10), d.normal(24, 10), d.mask(24, true=0.2)),
    fault="the backward scan takes each step's own decay, not the next one's",
)
@by_hand
def minimal_gru_kernel(faulty, gate, candidate, starts):
    take, keep = jax.nn.sigmoid(gate), jax.nn.sigmoid(-gate)
    decay = jnp.where(starts[:, None], 0, keep)
    h = linear_recurrence(decay, take * candidate)

    def pullback(dy):
        dh = linear_recurrence(decay if faulty else jnp.roll(decay, -1, 0), dy, reverse=True)
        before = jnp.where(starts[:, None], 0, jnp.pad(h[:-1], ((1, 0), (0, 0))))
        return dh * (candidate - before) * take * keep, dh * take

    return h, pullback


def gated_short_conv(x, gate, weight):
    """A causal depthwise convolution of (batch, time, channel), then silu and a gate."""
    taps = weight.T[:, None]
    z = jax.lax.conv_general_dilated(
        x, taps, (1,), [(len(taps) - 1, 0)], dimension_numbers=("NWC", "WIO", "NWC"), feature_group_count=len(weight)
    )
    return jax.nn.silu(z) * gate


@fused(
    gated_short_conv,
    lambda d: (d.normal(2, 22, 12), d.normal(2, 22, 12), d.weight(12, 4)),
    fault="an example's first steps see the end of the example before it",
)
@in_float32
def gated_short_conv_kernel(faulty, x, gate, weight):
    rows = x.reshape(1, -1, x.shape[-1]) if faulty else x
    width = weight.shape[1]
    padded = jnp.pad(rows, ((0, 0), (width - 1, 0), (0, 0)))
    z = sum(padded[:, tap : tap + rows.shape[1]] * weight[:, tap] for tap in range(width)).reshape(x.shape)
    return (z * gate) * jax.nn.sigmoid(z)


def generalized_advantage(rewards, values, next_values, done, gamma, lam):
    def step(later, inputs):
        reward, value, next_value, ended = inputs
        now = reward - value + jnp.where(ended, 0, gamma * (next_value + lam * later))
        return now, now

    return jax.lax.scan(step, jnp.zeros_like(rewards[0]), (rewards, values, next_values, done), reverse=True)[1]


@fused(
    generalized_advantage,
    lambda d: (d.normal(18, 5), d.normal(18, 5), d.normal(18, 5), d.mask(18, 5, true=0.1), 0.99, 0.95),
    fault="the trace decays by lambda alone, without gamma",
)
@in_float32
def generalized_advantage_kernel(faulty, rewards, values, next_values, done, gamma, lam):
    alive = (~done).astype(rewards.dtype)
    surprise = rewards + gamma * alive * next_values - values
    return linear_recurrence(alive * (lam if faulty else gamma * lam), surprise, reverse=True)
