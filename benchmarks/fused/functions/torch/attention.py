"""Rotary embeddings, and kinds of attention against a tiled online softmax."""

import torch

from fused.function import fused
from fused.functions.torch.wrappers import as_if_contiguous, by_hand, tiles


def scaled(q, k):
    return q @ k.mT / q.shape[-1] ** 0.5


def distances(q, k):
    """How far each key lies behind each query."""
    return torch.arange(q.shape[-2], device=q.device)[:, None] - torch.arange(k.shape[-2], device=q.device)


def flash(q, k, v, modify, sink=None):
    """Output and pullback. `modify(scores, tile)` gives the masked scores of a tile of keys, and their slope."""
    scale = q.shape[-1] ** -0.5
    # The least finite number, since -inf less -inf is nan in a tile that is all masked.
    top = q.new_full((*q.shape[:-1], 1), torch.finfo(q.dtype).min)
    total, y = torch.zeros_like(top), 0
    if sink is not None:
        top, total = sink.expand_as(top), torch.ones_like(top)
    for tile in tiles(k.shape[-2], 16):
        scores, _ = modify(q @ k[..., tile, :].mT * scale, tile)
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        shrink, p = (top - new_top).exp(), (scores - new_top).exp()
        top, total, y = new_top, total * shrink + p.sum(-1, keepdim=True), y * shrink + p @ v[..., tile, :]
    y = y / total

    def pullback(dy):
        delta = (dy * y).sum(-1, keepdim=True)
        dq, dk, dv = 0, [], []
        for tile in tiles(k.shape[-2], 16):
            scores, slope = modify(q @ k[..., tile, :].mT * scale, tile)
            p = (scores - top).exp() / total
            ds = p * (dy @ v[..., tile, :].mT - delta) * slope * scale
            dq = dq + ds @ k[..., tile, :]
            dk.append(ds.mT @ q)
            dv.append(p.mT @ dy)
        d_sink = () if sink is None else (-(sink - top).exp() / total * delta,)
        return dq, torch.cat(dk, -2), torch.cat(dv, -2), *d_sink

    return y, pullback


def qkv(d):
    return d.normal(2, 3, 40, 16), d.normal(2, 3, 40, 16), d.normal(2, 3, 40, 16)


def rope(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * torch.cat([cos, cos], -1) + torch.cat([-second, first], -1) * torch.cat([sin, sin], -1)


@fused(
    rope,
    lambda d: (d.normal(2, 3, 7, 16), d.uniform(7, 8, low=-1, high=1), d.uniform(7, 8, low=-1, high=1)),
    fault="x is read as if it were contiguous",
    values={"cos": (-1, 1), "sin": (-1, 1)},
)
@by_hand
def rope_kernel(faulty, x, cos, sin):
    a, b = (as_if_contiguous(x) if faulty else x).chunk(2, -1)

    def pullback(dy):
        da, db = dy.chunk(2, -1)
        dx = torch.cat([da * cos + db * sin, db * cos - da * sin], -1)
        return dx, (da * a + db * b).sum_to_size(cos.shape), (db * a - da * b).sum_to_size(sin.shape)

    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1), pullback


def soft_capped_attention(q, k, v, cap):
    scores = (cap * torch.tanh(scaled(q, k) / cap)).masked_fill(distances(q, k) < 0, -torch.inf)
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v


@fused(soft_capped_attention, lambda d: (*qkv(d), 50.0), fault="the backward pass ignores the cap", casts=True)
@by_hand
def soft_capped_attention_kernel(faulty, q, k, v, cap):
    def modify(scores, tile):
        t = (scores / cap).tanh()
        return (cap * t).masked_fill(distances(q, k)[:, tile] < 0, -torch.inf), 1 if faulty else 1 - t * t

    return flash(q, k, v, modify)


def sliding_window_attention(q, k, v, window):
    behind = distances(q, k)
    return scaled(q, k).masked_fill((behind < 0) | (behind >= window), -torch.inf).softmax(-1) @ v


@fused(sliding_window_attention, lambda d: (*qkv(d), 24), fault="the window is one key too long")
@by_hand
def sliding_window_attention_kernel(faulty, q, k, v, window):
    behind = distances(q, k)
    visible = (behind >= 0) & (behind <= window if faulty else behind < window)
    return flash(q, k, v, lambda scores, tile: (scores.where(visible[:, tile], -torch.inf), 1))


def grouped_alibi_attention(q, k, v, slope):
    assert q.shape[1] % k.shape[1] == 0
    group = q.shape[1] // k.shape[1]
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    return (scaled(q, k) - slope * distances(q, k).abs().to(q.dtype)).softmax(-1) @ v


@fused(
    grouped_alibi_attention,
    lambda d: (d.normal(3, 4, 20, 16), d.normal(3, 2, 20, 16), d.normal(3, 2, 20, 16), 0.125),
    fault="the keys' gradient is that of a group's last head, not the sum",
)
@by_hand
def grouped_alibi_attention_kernel(faulty, q, k, v, slope):
    bias = slope * distances(q, k).abs().to(q.dtype)
    groups = (k.shape[1], -1)
    y, back = flash(q.unflatten(1, groups), k[:, :, None], v[:, :, None], lambda s, tile: (s - bias[:, tile], 1))

    def pullback(dy):
        dq, dk, dv = back(dy.unflatten(1, groups))
        return dq.flatten(1, 2), dk[:, :, -1] if faulty else dk.sum(2), dv.sum(2)

    return y.flatten(1, 2), pullback


def sink_attention(q, k, v, sinks, real):
    """Each head has one more logit, which takes weight and gives no value. `real` is False on padding."""
    scores = scaled(q, k).masked_fill(~real[:, None, None], -torch.inf)
    extra = sinks[:, None, None].expand(*scores.shape[:-1], 1)
    return torch.cat([scores, extra], -1).softmax(-1)[..., :-1] @ v


@fused(
    sink_attention,
    lambda d: (*qkv(d), d.normal(3), d.mask(2, 40)),
    fault="every example gets the padding mask of the first",
)
@by_hand
def sink_attention_kernel(faulty, q, k, v, sinks, real):
    visible = (real[:1] if faulty else real)[:, None, None]
    y, back = flash(q, k, v, lambda s, tile: (s.where(visible[..., tile], -torch.inf), 1), sinks[:, None, None])

    def pullback(dy):
        dq, dk, dv, d_sink = back(dy)
        return dq, dk, dv, d_sink.sum((0, 2, 3))

    return y, pullback
