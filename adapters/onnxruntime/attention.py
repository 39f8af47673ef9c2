"""Attention as ONNX nodes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..binding import binding, require
from ..windows import Size, pair
from .graph import constant, node, reshaped
from .linear import plus, projected

LOWEST = float(np.finfo(np.float32).min)


def four_axes(x: Any) -> Any:
    return reshaped(x, (math.prod(x.shape[:-3]), *x.shape[-3:]))


def spread(mask: Any, query: Any, key: Any) -> Any:
    """With an element for each query and key. ONNX would pad a short last axis, and not broadcast it."""
    full = (*query.shape[:-1], key.shape[-2])
    if mask is None or (len(full) == 4 and mask.ndim > 1 and mask.shape[-2:] == full[-2:]):
        return mask
    return reshaped(node("Expand", mask, full), (math.prod(full[:-3]), *full[-3:]))


def joined(x: Any) -> Any:
    """(batch, positions, all heads' features), from (..., heads, positions, features)."""
    *batch, heads, positions, features = x.shape
    return reshaped(node("Transpose", four_axes(x), perm=(0, 2, 1, 3)), (math.prod(batch), positions, heads * features))


def parted(y: Any, query: Any, value: Any) -> Any:
    """The inverse of `joined`, for the result."""
    (*batch, heads, positions, _), width = query.shape, value.shape[-1]
    apart = node("Transpose", reshaped(y, (math.prod(batch), positions, heads, width)), perm=(0, 2, 1, 3))
    return apart if query.ndim == 4 else reshaped(apart, (*batch, heads, positions, width))


def reach(is_causal: bool, sliding_window: Size | None) -> dict[str, Any]:
    if sliding_window is None:
        return {"is_causal": is_causal, "opset": 23}
    back, ahead = pair(sliding_window)
    return {"is_causal": is_causal, "left_window_size": back - 1, "right_window_size": ahead - 1, "opset": 25}


def widened(x: Any, width: int) -> Any:
    """With further features of 0, which change no logit."""
    if width == x.shape[-1]:
        return x
    return replace(node("Pad", x, [0, width - x.shape[-1]], None, [-1]), declared=(*x.shape[:-1], width))


@binding("scaled_dot_product_attention", api="ai.onnx.Attention", precision="float32")
def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    softcap: float | None,
    sliding_window: Size | None,
) -> Any:
    require(dropout_p == 0, "there is no dropout")
    inputs = (*map(four_axes, (query, key, value)), spread(attn_mask, query, key))
    y = node(
        "Attention",
        *inputs,
        **reach(is_causal, sliding_window),
        scale=scale and float(scale),
        softcap=softcap and float(softcap),
    )
    return y if query.ndim == 4 else reshaped(y, (*query.shape[:-1], value.shape[-1]))


@binding("scaled_dot_product_attention", api="com.microsoft.MultiHeadAttention", note="the heads are joined")
def fused_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    require(dropout_p == 0, "there is no dropout")
    require(key.shape[-3] == query.shape[-3], "each head has its own keys")
    require(attn_mask is None or attn_mask.dtype != "bool", "a mask is added to the logits")
    require(not is_causal or key.shape[-2] == query.shape[-2], "its causal mask is for as many keys as queries")
    full = (math.prod(query.shape[:-3]), *query.shape[-3:-1], key.shape[-2])
    penalty = attn_mask and node("Expand", spread(attn_mask, query, key), full)
    attributes = {"num_heads": query.shape[-3], "unidirectional": is_causal, "scale": scale and float(scale)}
    inputs = (*map(joined, (query, key, value)), None, None, penalty)
    return parted(node("com.microsoft.MultiHeadAttention", *inputs, **attributes), query, value)


@binding("grouped_query_attention", api="ai.onnx.Attention", precision="float32")
def grouped_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *projections: Any,
    is_causal: bool,
    scale: float | None,
    sliding_window: int | None,
) -> Any:
    require(not any(projections), "there are no projections")
    mask = spread(attn_mask, query, key)
    return node("Attention", query, key, value, mask, **reach(is_causal, sliding_window), scale=scale and float(scale))


@binding(
    "grouped_query_attention",
    api="com.microsoft.GroupQueryAttention",
    defaults={"is_causal": True},
    note="the heads are joined, and all have one width, which is a multiple of 8",
)
def group_query_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *projections: Any,
    is_causal: bool,
    scale: float | None,
    sliding_window: int | None,
) -> Any:
    batch, heads, positions, features = query.shape
    require(not any(projections), "there are no projections")
    require(key.shape[2] == positions and is_causal, "it is causal self-attention")
    require(attn_mask is None or attn_mask.dtype != "bool", "a mask is added to the logits")
    lengths = constant(query, [positions - 1] * batch, "int32"), constant(query, positions, "int32")
    penalty = attn_mask and node("Expand", attn_mask, (batch, heads, positions, positions))
    width = math.ceil(max(features, value.shape[3]) / 8) * 8
    wide = [widened(x, width) for x in (query, key, value)]
    factor = scale and float(scale) if scale or width == features else 1 / math.sqrt(features or 1)
    inputs = (*map(joined, wide), None, None, *lengths, None, None, None, penalty)
    attributes = {"num_heads": heads, "kv_num_heads": key.shape[1], "local_window_size": sliding_window}
    y, _, _ = node("com.microsoft.GroupQueryAttention", *inputs, outputs=3, scale=factor, **attributes)
    return node("Slice", parted(y, query, wide[2]), [0], [value.shape[3]], [3])


@binding(
    "multi_head_attention",
    api="com.microsoft.MultiHeadAttention",
    note="the projections are nodes of their own; by default a masked key gets -10000",
)
def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    q_proj_weight: Any,
    k_proj_weight: Any,
    v_proj_weight: Any,
    out_proj_weight: Any,
    in_proj_bias: Any,
    out_proj_bias: Any,
    attn_mask: Any,
    key_mask: Any,
    bias_kv: Any,
    *,
    num_heads: int,
    is_causal: bool,
    num_kv_heads: int | None,
    add_zero_attn: bool,
    sliding_window: int | None,
) -> Any:
    require(bias_kv is None and not add_zero_attn, "it adds no key")
    require(num_kv_heads in (None, num_heads), "each head has its own keys")
    require(sliding_window is None, "there is no sliding window")
    require(attn_mask is None or attn_mask.dtype != "bool", "attn_mask is added to the logits")
    require(key_mask is None or key_mask.dtype == "bool", "key_mask says which keys are kept")
    require(not is_causal or key.shape[1] == query.shape[1], "its causal mask is for as many keys as queries")
    heads = projected(query, q_proj_weight), projected(key, k_proj_weight), projected(value, v_proj_weight)
    kept = key_mask and node("CastLike", key_mask, constant(query, 0, "int32"))
    penalty = attn_mask and node("Expand", attn_mask, (query.shape[0], num_heads, query.shape[1], key.shape[1]))
    attributes = {"num_heads": num_heads, "unidirectional": is_causal, "mask_filter_value": LOWEST}
    y = node("com.microsoft.MultiHeadAttention", *heads, in_proj_bias, kept, penalty, **attributes)
    return plus(projected(y, out_proj_weight), out_proj_bias)
