"""Losses for training, distilling and aligning models."""

import jax
import jax.numpy as jnp

from fused.function import fused
from fused.functions.jax.wrappers import by_hand, in_float32, tiles


def smoothed_linear_cross_entropy(hidden, weight, labels, token_weights, smoothing):
    targets = jax.nn.one_hot(labels, len(weight), dtype=hidden.dtype) * (1 - smoothing) + smoothing / len(weight)
    return -(targets * jax.nn.log_softmax(hidden @ weight.T)).sum(-1) * token_weights


@fused(
    smoothed_linear_cross_entropy,
    lambda d: (d.normal(10, 24), d.weight(128, 24), d.integers(10, below=128), d.uniform(10, low=0, high=1), 0.1),
    fault="the normaliser misses a last partial tile of the vocabulary",
    values={"token_weights": (0, 1)},
)
@in_float32
def smoothed_linear_cross_entropy_kernel(faulty, hidden, weight, labels, token_weights, smoothing):
    size = len(weight)
    parts = {tile.start: hidden @ weight[tile].T for tile in tiles(size, 64)}
    top = jax.lax.stop_gradient(jnp.stack([part.max(-1) for part in parts.values()]).max(0))
    total, mass, paid = 0, 0, 0
    for start, logits in parts.items():
        shifted = logits - top[:, None]
        hit = labels[:, None] == start + jnp.arange(logits.shape[1])
        targets = hit.astype(hidden.dtype) * (1 - smoothing) + smoothing / size
        mass, paid = mass + targets.sum(-1), paid + (targets * shifted).sum(-1)
        if not (faulty and start and logits.shape[1] < 64):
            total = total + jnp.exp(shifted).sum(-1)
    return (mass * jnp.log(total) - paid) * token_weights


def distillation_loss(student, teacher, temperature):
    log_q, log_p = jax.nn.log_softmax(student / temperature), jax.nn.log_softmax(teacher / temperature)
    return temperature**2 * (jnp.exp(log_p) * (log_p - log_q)).sum(-1).mean()


@fused(
    distillation_loss,
    lambda d: (d.normal(9, 100, std=2), d.normal(9, 100, std=2), 2.0),
    fault="the student's gradient has one factor of the temperature too many",
)
@by_hand
def distillation_loss_kernel(faulty, student, teacher, temperature):
    log_q, log_p = jax.nn.log_softmax(jnp.stack([student, teacher]) * (1 / temperature))
    p, gap = jnp.exp(log_p), log_p - log_q
    rows = jnp.einsum("tv,tv->t", p, gap)

    def pullback(dy):
        share = dy * temperature / len(rows)
        return (jnp.exp(log_q) - p) * share * (temperature if faulty else 1), p * (gap - rows[:, None]) * share

    return rows.sum() * (temperature**2 / len(rows)), pullback


def clipped_policy_loss(log_p, old_log_p, advantage, answer, low, high):
    ratio = jnp.exp(log_p - old_log_p)
    gain = jnp.minimum(ratio * advantage[:, None], jnp.clip(ratio, 1 - low, 1 + high) * advantage[:, None])
    return -(gain * answer).sum(-1) / jnp.maximum(answer.sum(-1), 1).astype(gain.dtype)


def policy_inputs(d):
    old = d.uniform(6, 26, low=-4, high=-0.5)
    return old + d.normal(6, 26, std=0.05), old, d.normal(6), d.mask(6, 26), 0.2, 0.28


@fused(
    clipped_policy_loss,
    policy_inputs,
    fault="the upper clip uses the lower one's width",
    values={"log_p": (-20, 0), "old_log_p": (-20, 0)},
)
@in_float32
def clipped_policy_loss_kernel(faulty, log_p, old_log_p, advantage, answer, low, high):
    ratio = jnp.exp(log_p - old_log_p)
    capped = jnp.where(answer, jnp.minimum(ratio, 1 + (low if faulty else high)), 0).sum(-1)
    floored = jnp.where(answer, jnp.maximum(ratio, 1 - low), 0).sum(-1)
    gain = jnp.maximum(advantage, 0) * capped + jnp.minimum(advantage, 0) * floored
    return -gain / jnp.maximum(answer.sum(-1), 1)


def sigmoid_contrastive_loss(images, texts, scale, bias):
    signs = 2 * jnp.eye(len(images), dtype=images.dtype) - 1
    return -jax.nn.log_sigmoid(signs * (scale * images @ texts.T + bias)).sum(-1).mean()


@fused(
    sigmoid_contrastive_loss,
    lambda d: (d.weight(20, 32), d.weight(20, 32), 10.0, -3.0),
    fault="softplus is log1p(exp(x)), which overflows",
)
@by_hand
def sigmoid_contrastive_loss_kernel(faulty, images, texts, scale, bias):
    logits = images @ texts.T * scale + bias
    matched = jnp.eye(len(images), dtype=bool)
    z = jnp.where(matched, -logits, logits)
    losses = jnp.log1p(jnp.exp(z)) if faulty else jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-abs(z)))

    def pullback(dy):
        d_logits = jnp.where(matched, -1, 1) * jax.nn.sigmoid(z) * (dy * scale / len(z))
        return d_logits @ texts, d_logits.T @ images

    return losses.sum() / len(z), pullback
