"""Softmax and log-softmax in torch."""

import torch

from detection.kernel import planted, sound
from detection.kernels.geometry import blocks
from detection.kernels.torch.common import (
    WIDE_RANGE,
    ignoring_strides,
    pairwise_sum,
    peak,
    require_one_float_dtype,
    sequential_sum,
    widen,
)


@planted(
    "torch",
    "softmax",
    no_rescale="the running sum is not rescaled when a later block of 128 raises the maximum",
    masked_block="a first block that is all -inf makes the row NaN",
    strided_cotangent="assumes a contiguous cotangent",
)
def softmax_online(fault):
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, dim):
            rows = widen(x).movedim(dim, -1)
            floor = -torch.inf if fault == "masked_block" else torch.finfo(rows.dtype).min
            top = rows.new_full((*rows.shape[:-1], 1), floor)
            total = torch.zeros_like(top)
            for block in blocks(rows.shape[-1], 128):
                raised = torch.maximum(top, rows[..., block].amax(-1, keepdim=True))
                if fault != "no_rescale":
                    total = total * (top - raised).exp()
                total, top = total + (rows[..., block] - raised).exp().sum(-1, keepdim=True), raised
            y = ((rows - top).exp() / total).movedim(-1, dim).to(x.dtype).contiguous()
            ctx.save_for_backward(y)
            ctx.dim = dim
            return y

        @staticmethod
        def backward(ctx, dy):
            p, g = widen(ctx.saved_tensors[0], ignoring_strides(dy) if fault == "strided_cotangent" else dy)
            return (p * (g - (p * g).sum(ctx.dim, keepdim=True))).to(dy.dtype), None

    return lambda x, dim=-1: Softmax.apply(x, dim)


@planted("torch", "softmax", global_maximum="shifts by the whole tensor's maximum, so that low rows underflow")
def softmax_sequential(fault):
    def softmax(x, dim=-1):
        rows = widen(x).movedim(dim, -1)
        weights = (rows - peak(rows.flatten() if fault == "global_maximum" else rows)).exp()
        return (weights / sequential_sum(weights)).movedim(-1, dim).to(x.dtype)

    return softmax


@sound("torch", "softmax", dtypes=WIDE_RANGE)
def softmax_narrow_pairwise(x, dim=-1):
    require_one_float_dtype(x)
    rows = x.movedim(dim, -1)
    weights = (rows - peak(rows)).exp()
    return (weights / pairwise_sum(weights)).movedim(-1, dim)


@planted(
    "torch",
    "log_softmax",
    log_of_softmax="takes the log of probabilities that have underflowed",
    dim_ignored="the backward pass sums over the last axis whatever dim is",
)
def log_softmax_fused(fault):
    class LogSoftmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, dim):
            rows = widen(x).movedim(dim, -1)
            shifted = rows - peak(rows)
            total = shifted.exp().sum(-1, keepdim=True)
            p = shifted.exp() / total
            ctx.save_for_backward(p.movedim(-1, dim))
            ctx.dim = -1 if fault == "dim_ignored" else dim
            y = p.log() if fault == "log_of_softmax" else shifted - total.log()
            return y.movedim(-1, dim).to(x.dtype, copy=True)

        @staticmethod
        def backward(ctx, dy):
            g = widen(dy)
            return (g - ctx.saved_tensors[0] * g.sum(ctx.dim, keepdim=True)).to(dy.dtype), None

    return lambda x, dim=-1: LogSoftmax.apply(x, dim)
