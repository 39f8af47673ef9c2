"""Attention in NNlib and Flux."""

import math

import numpy as np

from ..binding import binding, require
from .program import Array, Program, batched, dtype_of, julia, or_false

PROJECTIONS = ("q", "k", "v", "out")


def _masking(mask: Array | None, queries: int, keys: int, is_causal: bool) -> tuple[Array | None, Array | None]:
    """The bias and the mask, each of which broadcasts to (batch, heads, queries, keys)."""
    bias, keep = (None, mask) if mask is not None and dtype_of(mask) == "bool" else (mask, None)
    if is_causal:
        keep = np.tri(queries, keys, dtype=bool) & (True if keep is None else keep)
    return bias, keep


def _joined(x: Array) -> Array:
    """(batch, heads, positions, features) as (batch, positions, heads · features)."""
    batch, heads, positions, features = x.shape
    return x.swapaxes(1, 2).reshape(batch, positions, heads * features)


@binding("scaled_dot_product_attention", api="NNlib.dot_product_attention", note="the heads are joined in one axis")
def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Program:
    require(query.ndim in (3, 4) and key.shape[:-2] == query.shape[:-2], "keys have the queries' batch and heads")
    *batch, heads, queries, features = query.shape
    require(heads > 0, "there is at least one head")
    require(not dropout_p, "dropout is a function that it is given")
    require(scale in (None, 1 / math.sqrt(features or 1)), "the scale is 1/√features")
    bias, mask = _masking(attn_mask, queries, key.shape[-2], is_causal)
    q, k, v = (_joined(batched(x, 4)) for x in (query, key, value))
    call = "NNlib.dot_product_attention($q, $k, $v, $bias; mask=$mask, nheads=$heads)"
    program = julia(call, q=q, k=k, v=v, bias=bias, mask=mask, heads=heads)
    shape, axes = (*batch, queries, heads, value.shape[-1]), (0, 2, 1, 3) if batch else (1, 0, 2)
    return program.having(shape=lambda _: shape, axes=axes, nest="({}, {})", kernel=True)


@binding("multi_head_attention", api="Flux.MultiHeadAttention", defaults={"num_heads": 8}, note="no bias by default")
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    q_proj_weight: Array,
    k_proj_weight: Array,
    v_proj_weight: Array,
    out_proj_weight: Array,
    in_proj_bias: Array | None,
    out_proj_bias: Array | None,
    attn_mask: Array | None,
    key_mask: Array | None,
    bias_kv: Array | None,
    *,
    num_heads: int,
    is_causal: bool,
    num_kv_heads: int | None,
    add_zero_attn: bool,
    sliding_window: int | None,
) -> Program:
    require(bias_kv is None and not add_zero_attn, "it adds no keys of its own")
    require(num_kv_heads in (None, num_heads), "keys have as many heads as queries")
    require(sliding_window is None, "there is no sliding window")
    require(attn_mask is None or key_mask is None, "it takes one mask")
    given = attn_mask if key_mask is None else key_mask[:, None, None]
    bias, mask = _masking(given, query.shape[1], key.shape[1], is_causal)
    weights = (q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight)
    cuts = np.cumsum([len(q_proj_weight), len(k_proj_weight)])
    biases = [*([None] * 3 if in_proj_bias is None else np.split(in_proj_bias, cuts)), out_proj_bias]
    arrays: dict[str, Array | bool] = {}
    for name, weight, own in zip(PROJECTIONS, weights, biases, strict=True):
        arrays |= {f"{name}_weight": weight.T, f"{name}_bias": or_false(own)}
    q, k, v, out = (f"Flux.Dense(${name}_weight, ${name}_bias)" for name in PROJECTIONS)
    return julia(
        f"layer($query, $key, $value, $bias{(('; mask=$mask') if (mask is not None) else '')})",
        layer=f"Flux.MultiHeadAttention($heads, {q}, {k}, {v}, Flux.Dropout(0.0), {out})",
        fields={name: name.replace("_", "_proj.") for name in arrays},
        **{"query": query, "key": key, "value": value, "bias": bias, "mask": mask, "heads": num_heads, **arrays},
    ).having(nest="({}, {})", kernel=True)
