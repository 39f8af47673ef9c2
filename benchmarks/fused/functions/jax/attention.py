"""Rotary embeddings, and kinds of attention against a tiled online softmax."""

import jax
import jax.numpy as jnp
import numpy as np

from fused.function import fused
from fused.functions.jax.wrappers import by_hand, in_float32, tiles, wide

TILE = 16


def scaled(q, k):
    return q @ k.mT / q.shape[-1] ** 0.5


def distances(q, k):
    """How far each key lies behind each query."""
    return jnp.arange(q.shape[-2])[:, None] - jnp.arange(k.shape[-2])


def flash(q, k, v, modify, rescale=True):
    """Output and pullback. `modify(scores, tile)` gives the masked scores of a tile of keys, and their slope."""
    scale = q.shape[-1] ** -0.5
    # The least finite number, since -inf less -inf is nan in a tile that is all masked.
    top, total, y = jnp.full((*q.shape[:-1], 1), jnp.finfo(q.dtype).min, q.dtype), 0, 0
    for tile in tiles(k.shape[-2], TILE):
        scores, _ = modify(q @ k[..., tile, :].mT * scale, tile)
        new_top = jnp.maximum(top, scores.max(-1, keepdims=True))
        shrink, p = jnp.exp(top - new_top) if rescale else 1, jnp.exp(scores - new_top)
        top, total, y = new_top, total * shrink + p.sum(-1, keepdims=True), y * shrink + p @ v[..., tile, :]
    y = y / total

    def pullback(dy):
        delta = (dy * y).sum(-1, keepdims=True)
        dq, dk, dv = 0, [], []
        for tile in tiles(k.shape[-2], TILE):
            scores, slope = modify(q @ k[..., tile, :].mT * scale, tile)
            p = jnp.exp(scores - top) / total
            ds = p * (dy @ v[..., tile, :].mT - delta) * slope * scale
            dq = dq + ds @ k[..., tile, :]
            dk.append(ds.mT @ q)
            dv.append(p.mT @ dy)
        return dq, jnp.concatenate(dk, -2), jnp.concatenate(dv, -2)

    return y, pullback


def qkv(d, tokens=32):
    return d.normal(3, tokens, 12), d.normal(3, tokens, 12), d.normal(3, tokens, 12)


def angles(positions, width, dtype):
    return positions.astype(dtype)[:, None] * (10000.0 ** (-np.arange(0, width, 2) / width)).astype(dtype)


def interleaved_rope(x, positions):
    theta = angles(positions, x.shape[-1], jnp.promote_types(x.dtype, jnp.float32))
    cos, sin = jnp.cos(theta).astype(x.dtype), jnp.sin(theta).astype(x.dtype)
    even, odd = x[..., ::2], x[..., 1::2]
    return jnp.stack([even * cos - odd * sin, odd * cos + even * sin], -1).reshape(x.shape)


@fused(
    interleaved_rope,
    lambda d: (d.normal(3, 20, 16), d.integers(20, below=2048)),
    fault="the angles are computed in the input's dtype",
)
def interleaved_rope_kernel(faulty, x, positions):
    theta = wide(angles(positions, x.shape[-1], x.dtype if faulty else wide(x).dtype))[..., None]
    pairs = wide(x).reshape(*x.shape[:-1], -1, 2)
    turned = pairs[..., ::-1] * jnp.array([-1, 1], pairs.dtype)
    return (pairs * jnp.cos(theta) + turned * jnp.sin(theta)).reshape(x.shape).astype(x.dtype)


def soft_capped_attention(q, k, v, cap):
    return jax.nn.softmax(cap * jnp.tanh(scaled(q, k) / cap)) @ v


@fused(soft_capped_attention, lambda d: (*qkv(d), 30.0), fault="the scores are capped before they are scaled")
@by_hand
def soft_capped_attention_kernel(faulty, q, k, v, cap):
    limit = cap / q.shape[-1] ** 0.5 if faulty else cap

    def modify(scores, tile):
        t = jnp.tanh(scores / limit)
        return limit * t, (1 - t) * (1 + t)

    return flash(q, k, v, modify)


def local_attention(q, k, v, radius):
    return jax.nn.softmax(jnp.where(abs(distances(q, k)) <= radius, scaled(q, k), -jnp.inf)) @ v


@fused(local_attention, lambda d: (*qkv(d), 5), fault="the keys that pad the last tile are not masked")
@by_hand
def local_attention_kernel(faulty, q, k, v, radius):
    keys = k.shape[1]
    k, v = (jnp.pad(part, ((0, 0), (0, -keys % TILE), (0, 0))) for part in (k, v))
    visible = (abs(distances(q, k)) <= radius) & (faulty | (jnp.arange(k.shape[1]) < keys))
    y, back = flash(q, k, v, lambda scores, tile: (jnp.where(visible[:, tile], scores, -jnp.inf), 1))

    def pullback(dy):
        dq, dk, dv = back(dy)
        return dq, dk[:, :keys], dv[:, :keys]

    return y, pullback


def packed_attention(q, k, v, documents):
    visible = (documents[:, None] == documents) & (distances(q, k) >= 0)
    return jax.nn.softmax(jnp.where(visible, scaled(q, k), -jnp.inf).astype(jnp.float32)).astype(q.dtype) @ v


@fused(
    packed_attention,
    lambda d: (*qkv(d, 28), np.sort(d.integers(28, below=4))),
    fault="earlier tiles are not rescaled when the maximum grows",
    casts=True,
)
@by_hand
def packed_attention_kernel(faulty, q, k, v, documents):
    def modify(scores, tile):
        return jnp.where((documents[:, None] == documents[tile]) & (distances(q, k)[:, tile] >= 0), scores, -jnp.inf), 1

    return flash(q, k, v, modify, rescale=not faulty)


def grouped_decoding(q, k, v, lengths):
    """One query for each head, (batch, group, head, width), on a cache of (batch, group, token, width)."""
    filled = jnp.arange(k.shape[2]) < lengths[:, None, None, None]
    return jax.nn.softmax(jnp.where(filled, scaled(q, k), -jnp.inf)) @ v


@fused(
    grouped_decoding,
    lambda d: (d.normal(5, 2, 3, 12), d.normal(5, 2, 30, 12), d.normal(5, 2, 30, 12), 1 + d.integers(5, below=30)),
    fault="one slot past the cache's end is read",
)
@by_hand
def grouped_decoding_kernel(faulty, q, k, v, lengths):
    filled = jnp.arange(k.shape[2]) < lengths[:, None, None, None] + int(faulty)
    return flash(q, k, v, lambda scores, tile: (jnp.where(filled[..., tile], scores, -jnp.inf), 1))


def decayed(behind, rate, dtype):
    return jnp.where(behind >= 0, jnp.exp(-rate * abs(behind).astype(dtype)), 0)


def retention(q, k, v, rate):
    return (scaled(q, k) * decayed(distances(q, k), rate, q.dtype)) @ v


@fused(retention, lambda d: (*qkv(d, 40), 0.03125), fault="the state between chunks decays by one step too few")
@in_float32
def retention_kernel(faulty, q, k, v, rate):
    state, ys = jnp.zeros((len(q), k.shape[-1], v.shape[-1]), q.dtype), []
    for tile in tiles(q.shape[1], TILE):
        qs, ks, vs = q[:, tile], k[:, tile], v[:, tile]
        steps = jnp.arange(qs.shape[1], dtype=q.dtype)[:, None]
        inner = (qs @ ks.mT * decayed(distances(qs, ks), rate, q.dtype)) @ vs
        ys.append(inner + (qs * jnp.exp(-rate * (steps + 1))) @ state)
        kept = jnp.exp(-rate * (steps[-1] if faulty else steps[-1] + 1))
        state = kept * state + (ks * jnp.exp(-rate * steps[::-1])).mT @ vs
    return jnp.concatenate(ys, 1) * q.shape[-1] ** -0.5
