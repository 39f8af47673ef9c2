"""The parts of today's language models in torch: gates, fused norms, rotary embeddings, convolutions and experts."""

import torch

from detection.kernel import planted
from detection.kernels.torch.common import peak, require_one_float_dtype, widen


@planted(
    "torch",
    "swiglu",
    swapped="the activation is applied to the other projection",
    slope_of_sigmoid="the gate's gradient lacks the term x·σ'(x)",
    last_columns="the backward pass leaves out the columns after the last whole block of 128",
)
def swiglu_fused(fault):
    class SwiGLU(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, up):
            ctx.save_for_backward(x, up)
            a, b = widen(up, x) if fault == "swapped" else widen(x, up)
            return (a * a.sigmoid() * b).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            x, up = ctx.saved_tensors
            a, b, g = widen(x, up, dy)
            gate = a.sigmoid()
            slope = gate if fault == "slope_of_sigmoid" else gate * (1 + a * (1 - gate))
            dup = g * (a * gate)
            if fault == "last_columns" and x.shape[-1] > 128:
                dup[..., x.shape[-1] // 128 * 128 :] = 0
            return (g * slope * b).to(x.dtype), dup.to(up.dtype)

    return lambda x, up: SwiGLU.apply(x, up)


@planted("torch", "geglu", tanh_form="it is the tanh form of gelu")
def geglu_erf(fault):
    def geglu(x, up):
        a, b = widen(x, up)
        inner = 0.7978845608028654 * (a + 0.044715 * a**3)
        return (a * ((1 + (inner.tanh() if fault == "tanh_form" else torch.erf(a * 0.5**0.5))) / 2) * b).to(x.dtype)

    return geglu


@planted(
    "torch",
    "add_rms_norm",
    stream_detached="the gradient that arrives at the sum is dropped",
    stale_residual="the old residual is handed on in place of the sum",
    narrow_squares="the squares are taken in the input's dtype, and overflow float16",
)
def add_rms_norm_rounded_sum(fault):
    def add_rms_norm(x, residual, weight, eps=1e-6):
        require_one_float_dtype(x, residual, weight)
        total = x + residual
        wide, gain = widen(total, weight)
        squares = widen(total * total) if fault == "narrow_squares" else wide * wide
        y = (wide * (squares.mean(-1, keepdim=True) + eps).rsqrt() * gain).to(x.dtype)
        return y, {"stream_detached": total.detach(), "stale_residual": residual.clone()}.get(fault, total)

    return add_rms_norm


def _turned(x, cos, sin, interleaved):
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.unflatten(-1, (2, x.shape[-1] // 2)).unbind(-2)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2).flatten(-2)


@planted(
    "torch",
    "apply_rotary",
    same_way_back="the backward pass turns the same way as the forward pass",
    one_pairing="the backward pass always pairs the halves",
)
def apply_rotary_16_bit_steps(fault):
    class Rotary(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, cos, sin, interleaved):
            require_one_float_dtype(x, cos, sin)
            ctx.save_for_backward(cos, sin)
            ctx.interleaved = interleaved and fault != "one_pairing"
            return _turned(x, cos, sin, interleaved).clone()

        @staticmethod
        def backward(ctx, dy):
            cos, sin = ctx.saved_tensors
            return _turned(dy, cos, sin if fault == "same_way_back" else -sin, ctx.interleaved), None, None, None

    return lambda x, cos, sin, interleaved=False: Rotary.apply(x, cos, sin, interleaved)


@planted(
    "torch",
    "rotary_embedding",
    narrow_positions="the positions are rounded to the input's dtype",
    narrow_frequencies="the frequencies are rounded to the input's dtype",
    wrapping_table="positions wrap around after 65,536",
)
def rotary_embedding_float32_angles(fault):
    def rotary_embedding(x, base=10000.0, interleaved=False, offset=0):
        work, pairs = widen(x).dtype, x.shape[-1] // 2
        places = torch.arange(x.shape[-2]) + offset
        places = places % 65_536 if fault == "wrapping_table" else places
        places = places.to(x.dtype if fault == "narrow_positions" else work).to(work)
        frequencies = 1 / base ** (torch.arange(pairs, dtype=work) / pairs)
        angles = places[:, None] * (frequencies.to(x.dtype) if fault == "narrow_frequencies" else frequencies)
        return _turned(x, angles.cos().to(x.dtype), angles.sin().to(x.dtype), interleaved)

    return rotary_embedding


@planted(
    "torch",
    "causal_conv1d",
    flipped="the taps are in the other order",
    chunks="the steps before each chunk of 256 are taken for zeros",
    state_ignored="the initial state gets no gradient",
)
def causal_conv1d_by_taps(fault):
    def causal_conv1d(x, weight, bias=None, initial_state=None, activation=None):
        wide, taps, bias, state = widen(x, weight, bias, initial_state)
        reach, steps = weight.shape[-1] - 1, x.shape[-1]
        state = wide.new_zeros(*x.shape[:2], reach) if state is None else state
        whole = torch.cat([state.detach() if fault == "state_ignored" else state, wide], -1)
        taps, time, y = taps.flip(-1) if fault == "flipped" else taps, torch.arange(steps), 0
        for tap in range(reach + 1):
            term = whole[..., tap : tap + steps] * taps[:, tap, None]
            y = y + (term * ((time < 256) | (time % 256 + tap >= reach)) if fault == "chunks" else term)
        y = y if bias is None else y + bias[:, None]
        return (y * y.sigmoid() if activation else y).to(x.dtype)

    return causal_conv1d


@planted(
    "torch",
    "top_k_routing",
    constant_sum="the sum that renormalises the weights is taken for a constant",
    first_64="only the first 64 experts can be chosen",
    unshifted="the exponentials are not shifted",
)
def routing_by_division(fault):
    def top_k_routing(x, k, renormalize=True):
        logits = widen(x)
        scores = (logits if fault == "unshifted" else logits - peak(logits)).exp()
        scores = scores / scores.sum(-1, keepdim=True)
        weights, indices = (scores[..., : max(64, k)] if fault == "first_64" else scores).topk(k)
        total = weights.sum(-1, keepdim=True) if renormalize else weights.new_ones(())
        return (weights / (total.detach() if fault == "constant_sum" else total)).to(x.dtype), indices

    return top_k_routing


@planted(
    "torch",
    "grouped_matmul",
    empty_group="an expert without tokens is not counted, so later ones get the wrong weight",
    whole_tiles="the rows of a group after its last whole tile of 16 get the next group's weight",
)
def grouped_matmul_by_loop(fault):
    def grouped_matmul(x, weight, group_sizes):
        rows, matrices = widen(x, weight)
        sizes = group_sizes.tolist()
        if fault == "empty_group":
            sizes = sorted(sizes, key=lambda size: size == 0)
        if fault == "whole_tiles" and len(sizes) > 1 and sizes[0] > 16:
            sizes[:2] = sizes[0] // 16 * 16, sizes[1] + sizes[0] % 16
        return torch.cat([run @ matrix for run, matrix in zip(rows.split(sizes), matrices, strict=True)]).to(x.dtype)

    return grouped_matmul


@planted(
    "torch",
    "scaled_matmul",
    scaled_bias="the bias is added before the scales are applied",
    first_block="every block of the weight takes the first block's scale",
)
def scaled_matmul_by_blocks(fault):
    def scaled_matmul(x, weight, x_scale, weight_scale, bias=None):
        a, b, left, right, bias = widen(x, weight, x_scale, weight_scale, bias)
        left, right = torch.atleast_2d(left, right)
        count, y = left.shape[-1], 0
        for block, (rows, columns) in enumerate(zip(a.tensor_split(count, -1), b.tensor_split(count, -1), strict=True)):
            part = rows @ columns.T
            if fault == "scaled_bias" and bias is not None:
                part, bias = part + bias, None
            y = y + part * left[:, block, None] * right[:, 0 if fault == "first_block" else block]
        return (y if bias is None else y + bias).to(x.dtype)

    return scaled_matmul
