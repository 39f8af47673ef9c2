"""Losses for training and aligning language models."""

import math

import numpy as np
import torch
from torch.nn import functional

from fused.function import fused
from fused.functions.torch.wrappers import by_hand, in_float32, tiles

IGNORED = -100


def capped_linear_cross_entropy(hidden, weight, labels, cap):
    logits = cap * torch.tanh(functional.linear(hidden, weight) / cap)
    total = functional.cross_entropy(logits, labels, ignore_index=IGNORED, reduction="sum")
    return total / (labels != IGNORED).sum().clamp(min=1)


@fused(
    capped_linear_cross_entropy,
    lambda d: (d.normal(20, 32), d.weight(150, 32), np.where(d.mask(20), d.integers(20, below=150), IGNORED), 30.0),
    fault="ignored tokens still get a gradient",
)
@by_hand
def capped_linear_cross_entropy_kernel(faulty, hidden, weight, labels, cap):
    """A few rows at a time, with the gradients made in the forward pass so that the logits need not be kept."""
    count = (labels != IGNORED).sum().clamp(min=1)
    loss, d_hidden, d_weight = 0, [], 0
    for tile in tiles(len(hidden), 8):
        live, target = labels[tile, None] != IGNORED, labels[tile, None].clamp(min=0)
        t = (hidden[tile] @ weight.T / cap).tanh()
        log_p = (cap * t).log_softmax(-1)
        loss = loss - (log_p.gather(1, target) * live).sum()
        d_logits = log_p.exp().scatter_add(1, target, -live.to(t.dtype)) * (1 - t * t) * (1 if faulty else live)
        d_hidden.append(d_logits @ weight)
        d_weight = d_weight + d_logits.T @ hidden[tile]
    return loss / count, lambda dy: (torch.cat(d_hidden) * (dy / count), d_weight * (dy / count))


def z_loss_cross_entropy(logits, labels, z):
    return functional.cross_entropy(logits, labels, reduction="none") + z * logits.logsumexp(-1).square()


@fused(
    z_loss_cross_entropy,
    lambda d: (d.normal(12, 300, std=2), d.integers(12, below=300), 1e-4),
    fault="the z-loss's gradient lacks its factor of 2",
)
@by_hand
def z_loss_cross_entropy_kernel(faulty, logits, labels, z):
    top = logits.amax(-1, keepdim=True)
    total = sum((logits[:, tile] - top).exp().sum(-1, keepdim=True) for tile in tiles(logits.shape[1], 128))
    lse = top + total.log()
    loss = total.log() + (top - logits.gather(1, labels[:, None])) + z * lse * lse

    def pullback(dy):
        slope = (logits - top).exp() / total * (1 + (1 if faulty else 2) * z * lse)
        return (slope.scatter_add(1, labels[:, None], -torch.ones_like(lse)) * dy[:, None],)

    return loss[:, 0], pullback


def jensen_shannon(student, teacher, beta):
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    log_m = torch.logaddexp(log_p + math.log(beta), log_q + math.log(1 - beta))
    return beta * (log_p.exp() * (log_p - log_m)).sum(-1) + (1 - beta) * (log_q.exp() * (log_q - log_m)).sum(-1)


@fused(
    jensen_shannon,
    lambda d: (d.normal(10, 120), d.normal(10, 120), 0.3),
    fault="the mixture is formed outside log space, where it underflows",
)
@by_hand
def jensen_shannon_kernel(faulty, student, teacher, beta):
    log_q, log_p = student.log_softmax(-1), teacher.log_softmax(-1)
    top = 0 if faulty else torch.maximum(log_p, log_q)
    log_m = top + (beta * (log_p - top).exp() + (1 - beta) * (log_q - top).exp()).log()
    terms = (1 - beta) * log_q.exp() * (log_q - log_m), beta * log_p.exp() * (log_p - log_m)

    def pullback(dy):
        pairs = zip(terms, (log_q, log_p), strict=True)
        return [dy[:, None] * (term - log.exp() * term.sum(-1, keepdim=True)) for term, log in pairs]

    return (terms[0] + terms[1]).sum(-1), pullback


def dpo_loss(chosen, rejected, frozen_margin, answer, beta):
    """From log probabilities per token. `answer` is False on the prompt."""
    margin = (chosen * answer).sum(-1) - (rejected * answer).sum(-1) - frozen_margin
    return -functional.logsigmoid(beta * margin).mean()


@fused(
    dpo_loss,
    lambda d: (*(d.uniform(6, 28, low=-4, high=0) for _ in range(2)), d.normal(6), d.mask(6, 28, true=0.7), 0.1),
    fault="the backward pass ignores the incoming gradient",
)
@by_hand
def dpo_loss_kernel(faulty, chosen, rejected, frozen_margin, answer, beta):
    z = beta * ((chosen - rejected).where(answer, 0).sum(-1) - frozen_margin)

    def pullback(dy):
        d_margin = -beta * (-z).sigmoid() / len(z) * (1 if faulty else dy)
        return d_margin[:, None] * answer, -d_margin[:, None] * answer, -d_margin

    return ((-z).clamp(min=0) + (-z.abs()).exp().log1p()).mean(), pullback


def load_balancing_loss(logits, experts):
    """The share of tokens that each expert got, times its mean probability."""
    share = functional.one_hot(experts, logits.shape[-1]).to(logits.dtype).mean((0, 1))
    return logits.shape[-1] * (share * logits.softmax(-1).mean(0)).sum()


@fused(
    load_balancing_loss,
    lambda d: (d.normal(48, 8), d.integers(48, 2, below=8)),
    fault="the means of tiles are averaged, though the last tile may be shorter",
)
@in_float32
def load_balancing_loss_kernel(faulty, logits, experts):
    counts = torch.bincount(experts.flatten(), minlength=logits.shape[-1]).to(logits.dtype)
    parts = [logits[tile].softmax(-1) @ counts for tile in tiles(len(logits), 16)]
    mean = torch.stack([part.mean() for part in parts]).mean() if faulty else torch.cat(parts).mean()
    return mean * (logits.shape[-1] / experts.numel())
