"""Attention in Keras. It puts time before heads, and groups queries whenever there are fewer key heads."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


def is_boolean(mask: Any) -> bool:
    return mask is not None and keras.ops.dtype(mask) == "bool"


def attend(query: Any, key: Any, value: Any, attn_mask: Any, **options: Any) -> Any:
    require(value.shape == key.shape, "key and value must have one shape")
    bias, mask = (None, attn_mask) if is_boolean(attn_mask) else (attn_mask, None)
    q, k, v = (keras.ops.transpose(t if t.ndim == 4 else t[None, ...], (0, 2, 1, 3)) for t in (query, key, value))
    y = keras.ops.transpose(keras.ops.nn.dot_product_attention(q, k, v, bias=bias, mask=mask, **options), (0, 2, 1, 3))
    return y if query.ndim == 4 else y[0]


@binding("scaled_dot_product_attention", api="keras.ops.nn.dot_product_attention", note="time comes before heads")
def scaled_dot_product_attention(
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
    require(dropout_p == 0, "dropout is random")
    require(query.ndim <= 4, "there is at most one batch axis")
    return attend(query, key, value, attn_mask, scale=scale, is_causal=is_causal)


@binding(
    "additive_attention",
    api="keras.layers.AdditiveAttention",
    note="the inputs are [query, value, key]; the weight is called scale",
)
def additive_attention(
    query: Any, key: Any, value: Any, weight: Any, query_mask: Any, key_mask: Any, *, is_causal: bool
) -> Any:
    require(all(mask is None or is_boolean(mask) for mask in (query_mask, key_mask)), "masks are boolean")
    layer = keras.layers.AdditiveAttention(use_scale=weight is not None, dtype=layer_dtype(query, key, value, weight))
    layer.build([query.shape, value.shape, key.shape])
    return call_with(layer, [weight], [query, value, key], mask=[query_mask, key_mask], use_causal_mask=is_causal)


def call_projected(
    layer: Any, query: Any, key: Any, value: Any, weights: Any, biases: Any, attn_mask: Any, **options: Any
) -> Any:
    """`weights` are our four, and `biases` our two. The layer's own have an axis for the heads."""
    require(attn_mask is None or is_boolean(attn_mask), "masks are boolean")
    if attn_mask is not None and attn_mask.ndim > 2:
        require(attn_mask.shape[-3] == 1, "all heads have one mask")
        attn_mask = keras.ops.squeeze(attn_mask, -3)
    layer.build(query.shape, value.shape, key.shape)
    parameters = [keras.ops.transpose(weight) for weight in weights]
    if any(bias is not None for bias in biases):
        q, k, v, out = (weight.shape[0] for weight in weights)
        inner, outer = (
            keras.ops.zeros(size, layer.dtype) if bias is None else bias
            for bias, size in zip(biases, ((q + k + v,), (out,)), strict=True)
        )
        pairs = zip(parameters, (*keras.ops.split(inner, [q, q + k]), outer), strict=True)
        parameters = [tensor for pair in pairs for tensor in pair]
    shaped = [
        keras.ops.reshape(ours, own.shape) for ours, own in zip(parameters, layer.trainable_variables, strict=True)
    ]
    return call_with(layer, shaped, query, value, key=key, attention_mask=attn_mask, **options)


@binding(
    "multi_head_attention",
    api="keras.layers.MultiHeadAttention",
    note="the inputs are query, value, key; kernels are (in, heads, features)",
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
    require(bias_kv is None and not add_zero_attn, "no keys are appended")
    require(num_kv_heads in (None, num_heads), "heads are not grouped")
    require(key_mask is None or is_boolean(key_mask), "masks are boolean")
    weights, biases = (q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight), (in_proj_bias, out_proj_bias)
    layer = keras.layers.MultiHeadAttention(
        num_heads,
        key_dim=q_proj_weight.shape[0] // num_heads,
        value_dim=v_proj_weight.shape[0] // num_heads,
        use_bias=in_proj_bias is not None or out_proj_bias is not None,
        output_shape=out_proj_weight.shape[0],
        sliding_window=sliding_window,
        kernel_initializer="zeros",
        dtype=layer_dtype(query, key, value, *weights, *biases),
    )
    return call_projected(
        layer, query, key, value, weights, biases, attn_mask, key_mask=key_mask, use_causal_mask=is_causal
    )


def join_heads(x: Any) -> Any:
    batch, heads, positions, features = x.shape
    return keras.ops.reshape(keras.ops.transpose(x, (0, 2, 1, 3)), (batch, positions, heads * features))


def widened(x: Any, width: int) -> Any:
    """With zeros after its features, since the layer documents one feature size for all three inputs."""
    return keras.ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, width - x.shape[-1])])


@binding(
    "grouped_query_attention",
    api="keras.layers.GroupQueryAttention",
    note="a layer with projections, whose inputs are query, value, key, all (batch, positions, features) of one width",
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
    weights, biases = (q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight), (in_proj_bias, out_proj_bias)
    require(all(weight is not None for weight in weights), "there are always projections")
    require(scale is None, "there is no scale")
    batch, heads, queries, features = query.shape
    layer = keras.layers.GroupQueryAttention(
        features,
        num_query_heads=heads,
        num_key_value_heads=key.shape[1],
        use_bias=in_proj_bias is not None or out_proj_bias is not None,
        sliding_window=sliding_window,
        kernel_initializer="zeros",
        dtype=layer_dtype(query, key, value, *weights, *biases),
    )
    width = heads * features
    q, k, v = join_heads(query), widened(join_heads(key), width), widened(join_heads(value), width)
    wide_weights = (q_proj_weight, widened(k_proj_weight, width), widened(v_proj_weight, width), out_proj_weight)
    y = call_projected(layer, q, k, v, wide_weights, biases, attn_mask, use_causal_mask=is_causal)
    return keras.ops.transpose(keras.ops.reshape(y, (batch, queries, heads, features)), (0, 2, 1, 3))
