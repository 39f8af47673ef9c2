"""Norms, fused with what comes before or after them."""

import torch
from torch.nn import functional

from fused.function import fused
from fused.functions.torch.wrappers import by_hand, in_float32, tiles


def standardized(x, eps, correction=0):
    """Over the last axis, with its pullback."""
    centred = x - x.mean(-1, keepdim=True)
    rstd = (centred.square().sum(-1, keepdim=True) / (x.shape[-1] - correction) + eps).rsqrt()
    unit = centred * rstd
    return unit, lambda du: rstd * (du - du.mean(-1, keepdim=True) - unit * (du * unit).mean(-1, keepdim=True))


def add_rms_norm(x, residual, weight, eps):
    total = x + residual
    hidden = total.float()
    hidden = hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + eps)
    return weight * hidden.to(x.dtype), total


@fused(
    add_rms_norm,
    lambda d: (d.normal(32, 96), d.normal(32, 96), d.gain(96), 1e-6),
    fault="the weight's gradient misses a last partial tile of rows",
    casts=True,
)
@by_hand
def add_rms_norm_kernel(faulty, x, residual, weight, eps):
    total = x + residual
    rstd = (total.square().mean(-1, keepdim=True) + eps).rsqrt()
    unit = total * rstd

    def pullback(dy, d_total):
        du = dy * weight
        dx = d_total + rstd * (du - unit * (du * unit).mean(-1, keepdim=True))
        rows = len(x) - len(x) % 8 if faulty else len(x)
        return dx, dx, sum(((dy[t] * unit[t]).sum(0) for t in tiles(rows, 8)), torch.zeros_like(weight))

    return (unit * weight, total), pullback


def dropout_add_layer_norm(x, residual, keep, weight, bias, p):
    return functional.layer_norm(x * keep / (1 - p) + residual, x.shape[-1:], weight, bias, 1e-5)


@fused(
    dropout_add_layer_norm,
    lambda d: (d.normal(18, 80), d.normal(18, 80), d.mask(18, 80, true=0.9), d.gain(80), d.normal(80), 0.1),
    fault="the backward pass does not rescale by 1 / (1 - p)",
)
@by_hand
def dropout_add_layer_norm_kernel(faulty, x, residual, keep, weight, bias, p):
    unit, back = standardized(torch.where(keep, x * (1 / (1 - p)), 0) + residual, 1e-5)

    def pullback(dy):
        d_total = back(dy * weight)
        return d_total * keep / (1 if faulty else 1 - p), d_total, (dy * unit).sum(0), dy.sum(0)

    return torch.addcmul(bias, unit, weight), pullback


def adaptive_layer_norm(x, shift, scale):
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale[:, None]) + shift[:, None]


@fused(
    adaptive_layer_norm,
    lambda d: (d.normal(2, 9, 384), d.normal(2, 384), d.normal(2, 384, std=0.3)),
    fault="the variance is divided by n - 1",
)
@by_hand
def adaptive_layer_norm_kernel(faulty, x, shift, scale):
    unit, back = standardized(x, 1e-6, correction=int(faulty))
    gain = 1 + scale[:, None]
    return torch.addcmul(shift[:, None], unit, gain), lambda dy: (back(dy * gain), dy.sum(1), (dy * unit).sum(1))


def gated_rms_norm(x, gate, weight, eps):
    return functional.rms_norm(x * functional.silu(gate), x.shape[-1:], weight, eps)


@fused(
    gated_rms_norm,
    lambda d: (d.normal(2, 11, 64, std=2), d.normal(2, 11, 64, std=2), d.gain(64), 1e-5),
    fault="eps is fixed at 1e-6",
)
@in_float32
def gated_rms_norm_kernel(faulty, x, gate, weight, eps):
    hidden = x * gate * gate.sigmoid()
    squares = sum(hidden[..., tile].square().sum(-1, keepdim=True) for tile in tiles(x.shape[-1], 32))
    return hidden * weight * (squares / x.shape[-1] + (1e-6 if faulty else eps)).rsqrt()


def group_norm_silu(x, weight, bias, groups):
    return functional.silu(functional.group_norm(x, groups, weight, bias))


@fused(
    group_norm_silu,
    lambda d: (d.normal(2, 32, 6, 5), d.gain(32), d.normal(32), 4),
    fault="eps is added outside the square root",
    contiguous=True,  # on channels-last input, torch 2.13's own backward pass kills the process: see docs/defects.md
)
@in_float32
def group_norm_silu_kernel(faulty, x, weight, bias, groups):
    rows = x.reshape(len(x), groups, -1)
    centred = rows - rows.mean(-1, keepdim=True)
    variance = centred.square().mean(-1, keepdim=True)
    unit = (centred / (variance.sqrt() + 1e-5 if faulty else (variance + 1e-5).sqrt())).reshape(x.shape)
    y = unit * weight[:, None, None] + bias[:, None, None]
    return y * y.sigmoid()


def dynamic_tanh(x, alpha, weight, bias):
    return torch.tanh(alpha * x) * weight + bias


@fused(
    dynamic_tanh,
    lambda d: (d.normal(15, 56), d.uniform(1, low=0.5, high=1), d.gain(56), d.normal(56)),
    fault="tanh is a ratio of exponentials, which overflow",
)
@by_hand
def dynamic_tanh_kernel(faulty, x, alpha, weight, bias):
    grown = (2 * alpha * x).expm1()
    t = grown / (grown + 2) if faulty else (alpha * x).tanh()

    def pullback(dy):
        inner = dy * weight * (1 - t * t)
        return inner * alpha, (inner * x).sum_to_size(alpha.shape), (dy * t).sum(0), dy.sum(0)

    return torch.addcmul(bias, t, weight), pullback
