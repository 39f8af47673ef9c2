"""Attention and transformer layers in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require
from ..windows import Size, decoding_steps


def one_mask(query: Any, key: Any, attn_mask: Any, key_mask: Any, is_causal: bool) -> Any:
    require(sum((attn_mask is not None, key_mask is not None, is_causal)) <= 1, "there is one mask")
    require(
        not is_causal or query.shape[-2] == key.shape[-2], "the causal mask aligns the last query with the last key"
    )
    return "causal" if is_causal else attn_mask if key_mask is None else key_mask[:, None, None]


@binding(
    "scaled_dot_product_attention",
    api="mlx.core.fast.scaled_dot_product_attention",
    note="the scale has no default; the causal mask aligns the last query with the last key",
    precision="float32",
)
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    sinks: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    sliding_window: Size | None,
) -> Any:
    require(dropout_p == 0, "dropout is random")
    require(query.ndim <= 4, "there is at most one batch axis")
    require(query.shape[:-3] == key.shape[:-3] and query.shape[-3] >= key.shape[-3], "batches do not broadcast")
    require(value.shape == key.shape, "key and value must have one shape")
    require(not isinstance(sliding_window, tuple), "a window reaches as far back as ahead")
    require(
        sliding_window is None or query.shape[-2] == key.shape[-2], "a window aligns the last query with the last key"
    )
    q, k, v = (query, key, value) if query.ndim == 4 else (query[None], key[None], value[None])
    mask = one_mask(query, key, attn_mask, None, is_causal)
    y = mx.fast.scaled_dot_product_attention(
        q,
        k,
        v,
        scale=query.shape[-1] ** -0.5 if scale is None else scale,
        mask=mask,
        sinks=sinks,
        window_size=sliding_window if isinstance(sliding_window, int) else -1,
    )
    return y if query.ndim == 4 else y[0]


@binding(
    "scaled_dot_product_attention",
    api="mlx.core.fast.scaled_dot_product_attention(decoding)",
    note="it decodes in steps, whose keys and values are the filled part of a cache",
    precision="float32",
)
def decoding(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    sinks: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    sliding_window: Size | None,
) -> Any:
    require(is_causal and 0 < query.shape[-2] <= key.shape[-2], "each step sees the keys up to its own")
    require(query.ndim == 4 and attn_mask is None, "there is one batch axis, and one mask")
    require(value.shape == key.shape, "key and value must have one shape")
    back = sliding_window[0] if isinstance(sliding_window, tuple) else sliding_window or -1
    steps = [
        mx.fast.scaled_dot_product_attention(
            query[:, :, start:end],
            key[:, :, :end],
            value[:, :, :end],
            scale=query.shape[-1] ** -0.5 if scale is None else scale,
            mask="causal",
            sinks=sinks,
            window_size=back,
        )
        for start, end in decoding_steps(query.shape[2])
    ]
    return mx.concatenate(steps, axis=2)


@binding(
    "grouped_query_attention",
    api="mlx.core.fast.scaled_dot_product_attention",
    note="the scale has no default; the causal mask aligns the last query with the last key",
    precision="float32",
)
def grouped_query_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    q_proj_weight: Any,
    k_proj_weight: Any,
    v_proj_weight: Any,
    out_proj_weight: Any,
    in_proj_bias: Any,
    out_proj_bias: Any,
    *,
    is_causal: bool,
    scale: float | None,
    sliding_window: int | None,
) -> Any:
    parameters = (q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight, in_proj_bias, out_proj_bias)
    require(all(tensor is None for tensor in parameters), "there are no projections")
    require(
        sliding_window is None or query.shape[2] == key.shape[2], "a window aligns the last query with the last key"
    )
    return mx.fast.scaled_dot_product_attention(
        query,
        key,
        value,
        scale=query.shape[-1] ** -0.5 if scale is None else scale,
        window_size=sliding_window or -1,
        mask=one_mask(query, key, attn_mask, None, is_causal),
    )


def assign(layer: Any, weight: Any, bias: Any) -> None:
    """A Linear or a LayerNorm uses whichever of the two it has."""
    for name, tensor in (("weight", weight), ("bias", bias)):
        layer.pop(name, None)
        if tensor is not None:
            layer[name] = tensor


def assign_attention(layer: Any, weights: Any, bias: Any, out_weight: Any, out_bias: Any) -> None:
    start = 0
    for projection, weight in zip((layer.query_proj, layer.key_proj, layer.value_proj), weights, strict=True):
        assign(projection, weight, None if bias is None else bias[start : start + weight.shape[0]])
        start += weight.shape[0]
    assign(layer.out_proj, out_weight, out_bias)


@binding("multi_head_attention", api="mlx.nn.MultiHeadAttention", note="there are no biases by default")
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
    require(bias_kv is None and not add_zero_attn, "no keys are appended")
    require(num_kv_heads in (None, num_heads), "heads are not grouped")
    require(sliding_window is None, "there is no sliding window")
    layer = nn.MultiHeadAttention(q_proj_weight.shape[0], num_heads)
    assign_attention(layer, (q_proj_weight, k_proj_weight, v_proj_weight), in_proj_bias, out_proj_weight, out_proj_bias)
    return layer(query, key, value, mask=one_mask(query, key, attn_mask, key_mask, is_causal))


@binding(
    "transformer_encoder_layer",
    api="mlx.nn.TransformerEncoderLayer",
    defaults={"norm_first": True},
    note="as it is made, its attention has no biases",
)
def transformer_encoder_layer(
    x: Any,
    in_proj_weight: Any,
    out_proj_weight: Any,
    linear1_weight: Any,
    linear2_weight: Any,
    in_proj_bias: Any,
    out_proj_bias: Any,
    linear1_bias: Any,
    linear2_bias: Any,
    norm1_weight: Any,
    norm1_bias: Any,
    norm2_weight: Any,
    norm2_bias: Any,
    attn_mask: Any,
    key_mask: Any,
    *,
    num_heads: int,
    activation: str,
    eps: float,
    norm_first: bool,
    is_causal: bool,
) -> Any:
    layer = nn.TransformerEncoderLayer(
        x.shape[2],
        num_heads,
        linear1_weight.shape[0],
        activation=nn.relu if activation == "relu" else nn.gelu,
        norm_first=norm_first,
    )
    assign_attention(layer.attention, mx.split(in_proj_weight, 3), in_proj_bias, out_proj_weight, out_proj_bias)
    assign(layer.linear1, linear1_weight, linear1_bias)
    assign(layer.linear2, linear2_weight, linear2_bias)
    assign(layer.ln1, norm1_weight, norm1_bias)
    assign(layer.ln2, norm2_weight, norm2_bias)
    layer.ln1.eps = layer.ln2.eps = eps
    return layer(x, one_mask(x, x, attn_mask, key_mask, is_causal))


@binding(
    "transformer_decoder_layer",
    api="mlx.nn.TransformerDecoderLayer",
    defaults={"norm_first": True},
    note="as it is made, its attention has no biases",
)
def transformer_decoder_layer(
    x: Any,
    memory: Any,
    in_proj_weight: Any,
    out_proj_weight: Any,
    memory_in_proj_weight: Any,
    memory_out_proj_weight: Any,
    linear1_weight: Any,
    linear2_weight: Any,
    in_proj_bias: Any,
    out_proj_bias: Any,
    memory_in_proj_bias: Any,
    memory_out_proj_bias: Any,
    linear1_bias: Any,
    linear2_bias: Any,
    norm1_weight: Any,
    norm1_bias: Any,
    norm2_weight: Any,
    norm2_bias: Any,
    norm3_weight: Any,
    norm3_bias: Any,
    attn_mask: Any,
    key_mask: Any,
    memory_attn_mask: Any,
    memory_key_mask: Any,
    *,
    num_heads: int,
    activation: str,
    eps: float,
    norm_first: bool,
    is_causal: bool,
    memory_is_causal: bool,
) -> Any:
    layer = nn.TransformerDecoderLayer(
        x.shape[2],
        num_heads,
        linear1_weight.shape[0],
        activation=nn.relu if activation == "relu" else nn.gelu,
        norm_first=norm_first,
    )
    assign_attention(layer.self_attention, mx.split(in_proj_weight, 3), in_proj_bias, out_proj_weight, out_proj_bias)
    weights = mx.split(memory_in_proj_weight, 3)
    assign_attention(layer.cross_attention, weights, memory_in_proj_bias, memory_out_proj_weight, memory_out_proj_bias)
    assign(layer.linear1, linear1_weight, linear1_bias)
    assign(layer.linear2, linear2_weight, linear2_bias)
    assign(layer.ln1, norm1_weight, norm1_bias)
    assign(layer.ln2, norm2_weight, norm2_bias)
    assign(layer.ln3, norm3_weight, norm3_bias)
    layer.ln1.eps = layer.ln2.eps = layer.ln3.eps = eps
    memory_mask = one_mask(x, memory, memory_attn_mask, memory_key_mask, memory_is_causal)
    return layer(x, memory, one_mask(x, x, attn_mask, key_mask, is_causal), memory_mask)
