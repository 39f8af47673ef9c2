"""Linear layers and embeddings in torch."""

import random

import torch

from detection.kernel import Minor, planted
from detection.kernels.geometry import blocks, rows_and_width
from detection.kernels.torch.common import narrow_sum, sequential_sum, widen


@planted(
    "torch",
    "linear",
    mixed_backward="a weight of another dtype than x works forward and raises backward",
    narrow_bias="the bias gradient is accumulated in the input's dtype",
    stale_workspace="the bias gradient's workspace is not cleared between calls",
)
def linear_fused(fault):
    workspaces = {}

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, bias):
            ctx.save_for_backward(x, weight, bias)
            x_wide, weight, bias = widen(x, weight, bias)
            y = x_wide @ weight.T
            return (y if bias is None else y + bias).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            x, weight, bias = ctx.saved_tensors
            g, rows, matrix = widen(dy.reshape(rows_and_width(dy.shape)), x.reshape(rows_and_width(x.shape)), weight)
            dx = dy @ weight if fault == "mixed_backward" else (g @ matrix).reshape(x.shape).to(x.dtype)
            dweight = (g.T @ rows).to(weight.dtype)
            if bias is None:
                return dx, dweight, None
            dbias = (narrow_sum(g.T, dy.dtype) if fault == "narrow_bias" else sequential_sum(g.T))[:, 0]
            if fault == "stale_workspace":
                key = (dbias.shape, dbias.dtype, dbias.device)
                dbias = workspaces[key] = workspaces.get(key, 0) + dbias
            return dx, dweight, dbias.to(bias.dtype, copy=True)

    return lambda x, weight, bias=None: Linear.apply(x, weight, bias)


@planted(
    "torch",
    "linear",
    atomic_order=Minor("partial products are added in an order that changes from call to call"),
    bias_per_block="the bias is added once for every block of 16 features",
    tf32="float32 operands are cut to 10 bits of mantissa",
)
def linear_split_k(fault):
    scheduler = random.Random(0)

    def tf32(x):
        cut = (x.detach().contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)
        return x + (cut - x.detach())

    def linear(x, weight, bias=None):
        rows, matrix, bias = widen(x, weight, bias)
        if fault == "tf32" and x.dtype == rows.dtype == torch.float32:
            rows, matrix = tf32(rows), tf32(matrix)
        parts = blocks(x.shape[-1], 16) or [slice(0)]
        if fault == "atomic_order":
            scheduler.shuffle(parts)
        y = sum(rows[..., part] @ matrix[:, part].T for part in parts)
        if bias is not None:
            y = y + bias * (len(parts) if fault == "bias_per_block" else 1)
        return y.to(x.dtype)

    return linear


@planted(
    "torch",
    "embedding",
    overwritten="gradients of a repeated index overwrite each other",
    negative_padding="a negative padding_idx is ignored",
)
def embedding_scatter(fault):
    class Embedding(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, padding_idx, scale_grad_by_freq):
            ctx.save_for_backward(x.flatten().long())
            ctx.settings = weight.shape, padding_idx, scale_grad_by_freq
            return weight.index_select(0, x.flatten().long()).reshape(*x.shape, weight.shape[1]).clone()

        @staticmethod
        def backward(ctx, dy):
            (index,) = ctx.saved_tensors
            shape, padding_idx, scale_grad_by_freq = ctx.settings
            g = widen(dy).reshape(len(index), shape[1])
            dweight = g.new_zeros(shape)
            if fault == "overwritten":
                dweight[index] = g
            else:
                dweight.index_add_(0, index, g)
            if scale_grad_by_freq:
                dweight /= torch.bincount(index, minlength=shape[0]).clamp(min=1)[:, None]
            if padding_idx is not None and not (fault == "negative_padding" and padding_idx < 0):
                dweight[padding_idx] = 0
            return None, dweight.to(dy.dtype), None, None

    def embedding(x, weight, padding_idx=None, scale_grad_by_freq=False):
        return Embedding.apply(x, weight, padding_idx, scale_grad_by_freq)

    return embedding
