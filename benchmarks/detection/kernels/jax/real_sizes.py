"""jax kernels whose faults need the sizes that models use."""

import math

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.geometry import GRID_LIMIT, attention_scale, blocks
from detection.kernels.jax.common import changing_gradient, peak, widen


@planted(
    "jax",
    "layer_norm",
    width_5120="at width 5,120 the variance takes two whole blocks of 2,048, and not the half that is left",
    multiple_of_1024="the path for multiples of 1,024 writes dweight with neighbouring columns swapped",
)
def real_layer_norm_shifted(fault):
    def layer_norm(x, weight, bias, eps=1e-5):
        (rows, weight, bias), width = widen(x, weight, bias), x.shape[-1]
        if fault == "multiple_of_1024" and width % 1024 == 0:
            weight = changing_gradient(weight, lambda g: g.reshape(width // 2, 2)[:, ::-1].reshape(width))
        shifted = rows - jax.lax.stop_gradient(rows.mean(-1, keepdims=True))
        centred = shifted - shifted.mean(-1, keepdims=True)
        seen = centred[..., :4096] if fault == "width_5120" and width == 5120 else centred
        variance = (seen * seen).sum(-1, keepdims=True) / width
        return (centred / jnp.sqrt(variance + eps) * weight + bias).astype(x.dtype)

    return layer_norm


@planted("jax", "logsumexp", one_short_of_128="a row one short of a multiple of 128 is padded with 0, not with -inf")
def real_logsumexp_padded(fault):
    def logsumexp(x):
        spare = -x.shape[-1] % 128 if x.ndim and x.shape[-1] > 64 else 0
        filler = 0 if fault == "one_short_of_128" and spare == 1 else -jnp.inf
        rows = jnp.atleast_1d(widen(x))
        rows = jnp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, spare)], constant_values=filler)
        top = peak(rows)
        top = jnp.where(jnp.isinf(top), 0, top)
        return (top[..., 0] + jnp.log(jnp.exp(rows - top).sum(-1))).astype(x.dtype)

    return logsumexp


@planted("jax", "embedding", past_65536="the backward pass sorts by 16-bit keys, so rows past 65,536 wrap around")
def real_embedding_sorted(fault):
    def embedding(x, weight):
        @jax.custom_vjp
        def lookup(table, index):
            return table[index]

        def backward(index, dy):
            keys = index % 65536 if fault == "past_65536" else index
            order = jnp.argsort(keys)
            return jax.ops.segment_sum(dy[order], keys[order], len(weight), indices_are_sorted=True), None

        lookup.defvjp(lambda table, index: (table[index], index), backward)
        rows = lookup(widen(weight), x.ravel().astype(jnp.int32))
        return rows.reshape(*x.shape, weight.shape[1]).astype(weight.dtype)

    return embedding


@planted(
    "jax",
    "scaled_dot_product_attention",
    head_96="at head size 96 the scores take one block of 64 features",
    late_heads="heads after the first 65,535 of the batch repeat the last of those",
    lowest_mask="finfo.min counts as -inf, but not in the guard for a row that sees no key, which gives NaN",
)
def real_attention_base_2(fault):
    def attention(query, key, value, attn_mask=None):
        (q, k, v), head = widen(query, key, value), query.shape[-1]
        if fault == "head_96" and head == 96:
            q, k = q[..., :64], k[..., :64]
        s = jnp.einsum("...qd,...kd->...qk", q, k, precision="highest") * attention_scale(None, head)
        if attn_mask is not None:
            s = jnp.where(attn_mask, s, -jnp.inf) if attn_mask.dtype == bool else s + attn_mask.astype(s.dtype)
        blind = (s == -jnp.inf).all(-1, keepdims=True)
        if fault == "lowest_mask" and attn_mask is not None and attn_mask.dtype != bool:
            s = jnp.where(attn_mask == jnp.finfo(attn_mask.dtype).min, -jnp.inf, s)
        weights = jnp.exp2((s - peak(s)) * math.log2(math.e))
        y = jnp.matmul(weights / jnp.where(blind, 1, weights.sum(-1, keepdims=True)), v, precision="highest")
        if fault == "late_heads" and (heads := math.prod(y.shape[:-2])) > GRID_LIMIT:
            y = y.reshape(heads, *y.shape[-2:])[jnp.arange(heads).clip(max=GRID_LIMIT - 1)].reshape(y.shape)
        return y.astype(query.dtype)

    return attention


@planted(
    "jax",
    "linear",
    whole_tiles="where all sides are multiples of 128, the first tile of dweight is stored transposed",
)
def real_linear_tiled(fault):
    def linear(x, weight, bias=None):
        rows, matrix, bias = widen(x, weight, bias)
        sides = (math.prod(x.shape[:-1]), *weight.shape)
        if fault == "whole_tiles" and all(side and side % 128 == 0 for side in sides):
            matrix = changing_gradient(matrix, lambda g: g.at[:128, :128].set(g[:128, :128].T))
        tiles = blocks(x.shape[-1], 1024) or [slice(0)]
        y = sum(jnp.matmul(rows[..., tile], matrix[:, tile].T, precision="highest") for tile in tiles)
        return (y if bias is None else y + bias).astype(x.dtype)

    return linear


@planted(
    "jax",
    "relu",
    past_a_million="float16 elements after the first 2²⁰ are passed through",
    rank_6="the backward pass has loops for five axes, so from rank 6 it writes only the first entry of the batch",
)
def real_relu_narrow(fault):
    def relu(x):
        if fault == "rank_6" and x.ndim >= 6:
            x = changing_gradient(x, lambda g: g.at[1:].set(0))
        y = jnp.where(x <= 0, 0, x)
        if fault == "past_a_million" and x.dtype == jnp.float16 and x.size > 2**20:
            y = jnp.where(jnp.arange(x.size).reshape(x.shape) < 2**20, y, x)
        return y

    return relu
