"""Torch kernels whose faults need memory as programs have it."""

import itertools
import math

import torch

from detection.kernel import planted
from detection.kernels.torch.common import ignoring_strides, require_one_float_dtype, widen


def has_gaps(x):
    """Whether x's rows are dense and evenly spaced, with room between them."""
    if x.ndim < 2 or min(x.shape[-2:]) < 2 or x.stride(-1) != 1 or x.stride(-2) <= x.shape[-1]:
        return False
    leading = itertools.pairwise(range(x.ndim - 1))
    return all(x.stride(outer) == x.stride(inner) * x.shape[inner] for outer, inner in leading)


def has_channels_last_strides(x):
    return x.ndim == 4 and x.stride() == torch.empty(x.shape, device="meta", memory_format=torch.channels_last).stride()


@planted("torch", "tanh", unaligned="16-byte loads of a dense input drop the low bits of its address")
def real_tanh_vector_loads(fault):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            lanes, loaded = 16 // x.element_size(), x
            if fault == "unaligned" and x.is_contiguous() and x.numel() >= lanes:
                loaded = x.as_strided(x.shape, x.stride(), x.storage_offset() // lanes * lanes)
            ctx.save_for_backward(x)
            return widen(loaded).tanh().to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            doubled = 2 * widen(ctx.saved_tensors[0])
            return (4 * doubled.sigmoid() * (-doubled).sigmoid() * dy).to(dy.dtype)

    return lambda x: Tanh.apply(x)


@planted("torch", "glu", rows_with_gaps="the backward pass steps from row to row by the width, not by the stride")
def real_glu_narrow(fault):
    class Glu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            require_one_float_dtype(x)
            ctx.save_for_backward(x)
            a, b = x.tensor_split(2, -1)
            return a * b.sigmoid()

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            a, b = widen(ignoring_strides(x) if fault == "rows_with_gaps" and has_gaps(x) else x).tensor_split(2, -1)
            da = dy * b.sigmoid()
            return torch.cat([da, da * a * (-b).sigmoid()], -1).to(x.dtype)

    return lambda x: Glu.apply(x)


@planted(
    "torch",
    "group_norm",
    one_channel_last="a dense input's channel stride is taken for its area, but is 1 for one channel that is last",
)
def real_group_norm_two_pass(fault):
    def group_norm(x, num_groups, weight, bias, eps=1e-5):
        wide, weight, bias = widen(x, weight, bias)
        area, channels = math.prod(x.shape[2:]), x.shape[1] // num_groups
        rows = wide.reshape(len(x), num_groups, channels * area)
        misread = fault == "one_channel_last" and x.is_contiguous() and has_channels_last_strides(x)
        count = max(channels * (x.stride(1) if misread else area), 1)
        centred = rows - rows.sum(-1, keepdim=True) / count
        unit = centred * (centred.square().sum(-1, keepdim=True) / count + eps).rsqrt()
        return (unit.reshape(*x.shape[:2], area) * weight[:, None] + bias[:, None]).reshape(x.shape).to(x.dtype)

    return group_norm
