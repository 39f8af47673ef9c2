"""Gated MLPs, adapters, routing and quantisation."""

import torch
from torch.nn import functional

from fused.function import fused
from fused.functions.torch.wrappers import by_hand, in_float32, tiles


def swiglu_mlp(x, w_gate, w_up, w_down):
    return functional.linear(functional.silu(functional.linear(x, w_gate)) * functional.linear(x, w_up), w_down)


@fused(
    swiglu_mlp,
    lambda d: (d.normal(12, 32), d.weight(48, 32), d.weight(48, 32), d.weight(32, 48)),
    fault="the backward pass takes silu's slope to be the sigmoid",
)
@by_hand
def swiglu_mlp_kernel(faulty, x, w_gate, w_up, w_down):
    gate, up = (x @ torch.cat([w_gate, w_up]).T).chunk(2, -1)
    sigmoid = gate.sigmoid()
    hidden = gate * sigmoid * up

    def pullback(dy):
        d_hidden = dy @ w_down
        slope = sigmoid if faulty else sigmoid * (1 + gate * (1 - sigmoid))
        d_gate, d_up = d_hidden * up * slope, d_hidden * gate * sigmoid
        return d_gate @ w_gate + d_up @ w_up, d_gate.T @ x, d_up.T @ x, dy.T @ hidden

    return hidden @ w_down.T, pullback


def geglu(gate, up):
    return functional.gelu(gate, approximate="tanh") * up


@fused(geglu, lambda d: (d.normal(3, 10, 96), d.normal(3, 10, 96)), fault="gelu by erf, where tanh is wanted")
@in_float32
def geglu_kernel(faulty, gate, up):
    if faulty:
        return functional.gelu(gate) * up
    return (gate * up) * torch.sigmoid(2 * (2 / torch.pi) ** 0.5 * gate * (1 + 0.044715 * gate * gate))


def squared_relu_mlp(x, w_in, w_out):
    return functional.linear(functional.relu(functional.linear(x, w_in)).square(), w_out)


@fused(
    squared_relu_mlp,
    lambda d: (d.normal(10, 24), d.weight(64, 24), d.weight(24, 64)),
    fault="a last partial tile of hidden units is dropped",
)
@in_float32
def squared_relu_mlp_kernel(faulty, x, w_in, w_out):
    units = len(w_in)
    y = 0
    for tile in tiles(units - units % 16 if faulty and units > 16 else units, 16):
        hidden = (x @ w_in[tile].T).relu()
        y = y + (hidden * hidden) @ w_out[:, tile].T
    return y


def multi_lora(x, weight, a, b, adapter, scale):
    """Each row has an adapter of its own."""
    merged = weight + scale * (b @ a)
    return torch.einsum("ti,toi->to", x, merged[adapter])


@fused(
    multi_lora,
    lambda d: (
        d.normal(14, 32),
        d.weight(24, 32),
        d.weight(3, 4, 32),
        d.weight(3, 24, 4),
        d.integers(14, below=3),
        0.5,
    ),
    fault="the gradient of A lacks the scale",
)
@by_hand
def multi_lora_kernel(faulty, x, weight, a, b, adapter, scale):
    low = torch.einsum("ti,tri->tr", x, a[adapter])

    def pullback(dy):
        d_low = torch.einsum("to,tor->tr", dy, b[adapter])
        dx = dy @ weight + scale * torch.einsum("tr,tri->ti", d_low, a[adapter])
        da = torch.zeros_like(a).index_add(0, adapter, d_low[:, :, None] * x[:, None])
        db = torch.zeros_like(b).index_add(0, adapter, dy[:, :, None] * low[:, None])
        return dx, dy.T @ x, da if faulty else scale * da, scale * db

    return x @ weight.T + scale * torch.einsum("tr,tor->to", low, b[adapter]), pullback


def top_k_router(logits, k):
    weights, experts = logits.softmax(-1).topk(k)
    return torch.zeros_like(logits).scatter(-1, experts, weights / weights.sum(-1, keepdim=True))


@fused(top_k_router, lambda d: (d.normal(40, 12), 2), fault="exp overflows, as the largest logit is not subtracted")
@in_float32
def top_k_router_kernel(faulty, logits, k):
    best, experts = logits.topk(k)
    weights = (best if faulty else best - best[..., :1].detach()).exp()
    return torch.zeros_like(logits).scatter(-1, experts, weights / weights.sum(-1, keepdim=True))


def fake_quantize(x, step, bits):
    """Rounds to signed integers, with a straight-through gradient inside their range."""
    levels = (x / step).clamp(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return (levels + (levels.round() - levels).detach()) * step


@fused(fake_quantize, lambda d: (d.normal(20, 48), 0.0625, 8), fault="the range ends at -127, not -128")
@by_hand
def fake_quantize_kernel(faulty, x, step, bits):
    high = 2 ** (bits - 1) - 1
    low = -high if faulty else -high - 1
    levels = x * (1 / step)
    return levels.round().clamp(low, high) * step, lambda dy: (dy * ((levels >= low) & (levels <= high)),)
