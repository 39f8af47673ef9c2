"""Torch kernels whose faults need the sizes that models use."""

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional

from detection.kernel import planted
from detection.kernels.geometry import GRID_LIMIT, attention_scale, blocks, rows_and_width
from detection.kernels.torch.activations import elementwise
from detection.kernels.torch.common import peak, widen
from detection.kernels.torch.sequences import additive_mask


def blocked_sum(x, size):
    """The sum along the last axis, kept, one block after another."""
    parts = (x[..., block].sum(-1, keepdim=True) for block in blocks(x.shape[-1], size))
    return sum(parts, x[..., :0].sum(-1, keepdim=True))


@planted(
    "torch",
    "layer_norm",
    width_768="the kernel for width 768 pads to 1,024, and the padding counts in the variance",
    width_8192="at width 8,192 the backward pass sums over the first half of each row",
    past_2048="widths of 2,049 to 2,079 still take the kernel for one block of 2,048",
    late_rows="rows after the first 65,535 are never written",
)
def real_layer_norm_blocked(fault):
    class LayerNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, rows, weight, bias, eps):
            width = rows.shape[1]
            seen = rows[:, :2048] if fault == "past_2048" and width // 32 == 2048 // 32 else rows
            mean = blocked_sum(seen, 1024) / width
            if fault == "width_768" and width == 768:
                seen = functional.pad(rows, (0, 256))
            scale = (blocked_sum((seen - mean).square(), 1024) / width + eps).rsqrt()
            unit = (rows - mean) * scale
            ctx.save_for_backward(unit, scale, weight)
            y = unit * weight + bias
            if fault == "late_rows":
                y[GRID_LIMIT:] = 0
            return y

        @staticmethod
        @once_differentiable
        def backward(ctx, dy):
            unit, scale, weight = ctx.saved_tensors
            g, width = dy * weight, dy.shape[1]
            seen = 4096 if fault == "width_8192" and width == 8192 else width
            level, along = (blocked_sum(terms[:, :seen], 1024) / width for terms in (g, g * unit))
            return scale * (g - level - unit * along), (dy * unit).sum(0), dy.sum(0), None

    def layer_norm(x, weight, bias, eps=1e-5):
        matrix = x.reshape(rows_and_width(x.shape))
        return LayerNorm.apply(*widen(matrix, weight, bias), eps).reshape(x.shape).to(x.dtype)

    return layer_norm


@planted(
    "torch",
    "log_softmax",
    multiple_of_512="the bfloat16 path for multiples of 512 leaves the last warp of 16 out of the normaliser",
    one_past_1024="the normaliser misses a tail of one element after whole blocks of 1,024",
)
def real_log_softmax_blocked(fault):
    def log_softmax(x):
        wide, width = widen(x), x.shape[-1]
        shifted = wide - peak(wide)
        weights = shifted.exp()
        if fault == "multiple_of_512" and width % 512 == 0 and x.dtype == torch.bfloat16:
            weights = weights.unflatten(-1, (width // 512, 512))[..., :-16].flatten(-2)
        if fault == "one_past_1024" and width > 1024 and width % 1024 == 1:
            weights = weights[..., :-1]
        return (shifted - blocked_sum(weights, 512).log()).to(x.dtype)

    return log_softmax


@planted(
    "torch",
    "sparse_softmax_cross_entropy",
    past_32768="past 32,768 classes, the backward pass leaves out the last, broken chunk",
)
def real_cross_entropy_chunked(fault):
    def cross_entropy(x, target, reduction="mean"):
        logits = widen(x.movedim(min(1, x.ndim - 1), -1))
        if fault == "past_32768" and (whole := logits.shape[-1] // 32768 * 32768):
            logits = torch.cat([logits[..., :whole], logits[..., whole:].detach()], -1)
        shifted = logits - peak(logits)
        losses = (blocked_sum(shifted.exp(), 32768).log() - shifted.gather(-1, target[..., None].long()))[..., 0]
        return (losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()).to(x.dtype)

    return cross_entropy


@planted(
    "torch",
    "scaled_dot_product_attention",
    head_80="head size 80 is padded to 128, and scaled as that",
    head_128_broken_tile="at head size 128, the padding of a last, broken tile of 64 keys is not masked",
    head_256_whole_tiles="at head size 256 with whole tiles of 64 keys, the last tile's values get no gradient",
    lowest_mask="the mask is divided by the scale, so finfo.min overflows, and a tile that it fills gives NaN",
)
def real_attention_split_keys(fault):
    def attend(q, k, v, mask, scale):
        """One tile's greatest score, normaliser and weighted sum."""
        if fault == "lowest_mask":
            s = (q @ k.mT + mask / scale) * scale
            blind = (mask == -torch.inf).all(-1, keepdim=True)
            top = s.detach().amax(-1, keepdim=True).masked_fill(blind, torch.finfo(s.dtype).min)
        else:
            s = q @ k.mT * scale + mask
            top = s.detach().amax(-1, keepdim=True).clamp(min=torch.finfo(s.dtype).min)
        weights = (s - top).exp()
        return top, weights.sum(-1, keepdim=True), weights @ v

    def attention(query, key, value, attn_mask=None, is_causal=False):
        q, k, v = widen(query, key, value)
        (keys, head), mask = k.shape[-2:], additive_mask(q, k, attn_mask, is_causal)
        if not keys:
            return ((q @ k.mT + mask) @ v).to(query.dtype)
        if fault == "head_128_broken_tile" and head == 128:
            k, v = (functional.pad(part, (0, 0, 0, -keys % 64)) for part in (k, v))
            mask = functional.pad(mask, (0, -keys % 64))
        if fault == "head_256_whole_tiles" and head == 256 and keys % 64 == 0:
            v = torch.cat([v[..., :-64, :], v[..., -64:, :].detach()], -2)
        scale = attention_scale(None, 128 if fault == "head_80" and head == 80 else head)
        tiles = [attend(q, k[..., at, :], v[..., at, :], mask[..., at], scale) for at in blocks(k.shape[-2], 64)]
        tops, totals, sums = (torch.stack(parts, -1) for parts in zip(*tiles, strict=True))
        shares = (tops - tops.amax(-1, keepdim=True)).exp()
        total = (totals * shares).sum(-1)
        return ((sums * shares).sum(-1) / total.masked_fill(total == 0, 1)).to(query.dtype)

    return attention


@planted(
    "torch",
    "batched_matmul",
    whole_tiles="the 16-bit path for sides that are all multiples of 64 swaps two fragments of its last tile",
)
def real_batched_matmul_tiled(fault):
    def batched_matmul(x, other):
        a, b = widen(x, other)
        y = sum(a[..., tile] @ b[..., tile, :] for tile in blocks(a.shape[-1], 64) or [slice(0)])
        sides = (*a.shape[-2:], b.shape[-1])
        if fault == "whole_tiles" and x.element_size() == 2 and all(side and side % 64 == 0 for side in sides):
            y[..., -64:, -16:] = y[..., -64:, -16:].roll(8, -1)
        return y.to(x.dtype)

    return batched_matmul


@planted("torch", "conv1d", channels_64="input channels that are a multiple of 64 lose the filter's last tap")
def real_conv1d_by_taps(fault):
    def conv1d(x, weight, bias=None):
        signal, filters, bias = widen(x, weight, bias)
        patches = signal.unfold(-1, filters.shape[-1], 1)
        taps = blocks(filters.shape[-1], 1)
        if fault == "channels_64" and filters.shape[1] % 64 == 0:
            taps = taps[:-1] or taps
        y = sum(torch.einsum("...clt,oct->...ol", patches[..., tap], filters[..., tap]) for tap in taps)
        return (y if bias is None else y + bias[:, None]).to(x.dtype)

    return conv1d


@planted("torch", "mish", past_a_million="the backward pass stops after 2²⁰ elements")
def real_mish_fused(fault):
    def slope(x):
        gate = functional.softplus(x, threshold=40).tanh()
        slopes = (gate + x * x.sigmoid() * (1 - gate * gate)).contiguous()
        if fault == "past_a_million" and x.numel() > 2**20:
            slopes.view(-1)[2**20 :] = 0
        return slopes

    mish = elementwise(lambda x: x * functional.softplus(x, threshold=40).tanh(), slope)
    return lambda x: mish(x)


@planted("torch", "bias_add", rank_6="strides are kept for five axes, so from rank 6 the first two change places")
def real_bias_add_narrow(fault):
    def bias_add(x, bias):
        y = (x + bias).to(x.dtype)
        return y.transpose(0, 1).reshape(x.shape) if fault == "rank_6" and x.ndim >= 6 else y

    return bias_add


@planted("torch", "softmax", float16_normaliser="the normaliser is stored in float16, and overflows over a vocabulary")
def real_softmax_two_pass(fault):
    def softmax(x):
        wide = widen(x)
        weights = (wide - peak(wide)).exp()
        total = blocked_sum(weights, 4096)
        if fault == "float16_normaliser" and x.dtype == torch.float16:
            total = total.half()
        return (weights / total).to(x.dtype)

    return softmax
