"""Attention in jax and flax. Both put time before heads, and group queries whenever there are fewer key heads."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen, nnx

from ..binding import binding, require
from ..windows import Size, pair
from .precision import compute_dtype


def attend(function: Any, query: Any, key: Any, value: Any, attn_mask: Any, **options: Any) -> Any:
    require(query.shape[:-3] == key.shape[:-3] and query.shape[-3] >= key.shape[-3], "batches do not broadcast")
    bias, mask = (None, attn_mask) if attn_mask is not None and attn_mask.dtype == bool else (attn_mask, None)
    q, k, v = query.swapaxes(-3, -2), key.swapaxes(-3, -2), value.swapaxes(-3, -2)
    return function(q, k, v, bias=bias, mask=mask, **options).swapaxes(-3, -2)


def fits_cudnn(query: Any, key: Any, attn_mask: Any) -> bool:
    """What jax's own checks let through on every GPU that it runs on."""
    even = attn_mask is None or query.shape[-2] % 2 == key.shape[-2] % 2 == 0
    return bool(query.dtype.itemsize == 2 and query.shape[-1] <= 128 and query.shape[-1] % 8 == 0 and even)


# Without an implementation it takes "xla", which is the only other one.
@binding(
    "scaled_dot_product_attention",
    api="jax.nn.dot_product_attention",
    note="time comes before heads; local_window_size does not count the query's own position",
    settings={"implementation": None},
)
@binding(
    "scaled_dot_product_attention",
    api="jax.nn.dot_product_attention(implementation=cudnn)",
    back_end=True,
    devices=("cuda",),
    settings={"implementation": "cudnn"},
)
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
    sliding_window: Size | None,
    query_lengths: tuple[int, ...] | None,
    key_lengths: tuple[int, ...] | None,
    implementation: str | None,
) -> Any:
    require(dropout_p == 0, "dropout is random")
    require(query.ndim <= 4, "there is at most one batch axis")
    require(value.shape == key.shape, "key and value must have one shape")
    require(not implementation or fits_cudnn(query, key, attn_mask), "cuDNN takes only 16 bits, in some sizes")
    require(not (implementation and sliding_window) or is_causal, "cuDNN's window only looks back")
    return attend(
        jax.nn.dot_product_attention,
        query,
        key,
        value,
        attn_mask,
        scale=scale,
        is_causal=is_causal,
        query_seq_lengths=query_lengths and jnp.array(query_lengths, "int32"),
        key_value_seq_lengths=key_lengths and jnp.array(key_lengths, "int32"),
        local_window_size=sliding_window
        and (pair(sliding_window)[0] - 1, 0 if is_causal else pair(sliding_window)[1] - 1),
        implementation=implementation,
    )


@binding("scaled_dot_product_attention", api="flax.nnx.dot_product_attention", note="time comes before heads")
def scaled_dot_product_attention_in_flax(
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
    require(scale is None, "there is no scale")
    return attend(nnx.dot_product_attention, query, key, value, attn_mask, is_causal=is_causal, dtype=compute_dtype())


# nnx hands its work to jax.nn. This has a formula of its own.
@binding(
    "scaled_dot_product_attention",
    api="flax.linen.dot_product_attention",
    note="time comes before heads",
    settings={"wide_softmax": False},
)
@binding(
    "scaled_dot_product_attention",
    api="flax.linen.dot_product_attention(force_fp32_for_softmax=True)",
    back_end=True,
    settings={"wide_softmax": True},
    returns="float32",
)
def scaled_dot_product_attention_in_linen(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    wide_softmax: bool,
) -> Any:
    require(not wide_softmax or query.dtype.itemsize <= 4, "it is meant to widen the softmax")
    require(dropout_p == 0, "dropout is random")
    require(scale is None and not is_causal, "there is no scale or is_causal")
    require(query.shape[-3] == key.shape[-3], "heads are not grouped")
    return attend(
        linen.dot_product_attention,
        query,
        key,
        value,
        attn_mask,
        dtype=compute_dtype(),
        force_fp32_for_softmax=wide_softmax,
    )


@binding(
    "grouped_query_attention",
    api="jax.nn.dot_product_attention",
    note="time comes before heads; local_window_size does not count the query's own position",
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
    reach = None if sliding_window is None else sliding_window - 1
    return attend(
        jax.nn.dot_product_attention,
        query,
        key,
        value,
        attn_mask,
        scale=scale,
        is_causal=is_causal,
        local_window_size=reach,
    )


def decode(layer: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any) -> Any:
    """One position at a time, with the keys and values so far in the layer's cache."""
    layer.init_cache(key.shape, layer.dtype or jnp.result_type(key, layer.param_dtype))
    graph, cache, rest = nnx.split(layer, nnx.Cache, ...)
    rows = None if mask is None else jnp.broadcast_to(mask, (len(key), layer.num_heads, query.shape[1], key.shape[1]))

    def step(cache: Any, i: Any) -> Any:
        own = nnx.merge(graph, cache, rest, copy=True)
        row = None if rows is None else rows[:, :, i, None]
        y = own(query[:, i, None], key[:, i, None], value[:, i, None], mask=row, decode=True, **options)
        return nnx.state(own, nnx.Cache), y[:, 0]

    return jax.lax.scan(step, cache, jnp.arange(query.shape[1]))[1].swapaxes(0, 1)


# The cache alone hides later keys. A model that is causal in training also goes on passing is_causal.
@binding(
    "multi_head_attention",
    api="flax.nnx.MultiHeadAttention",
    note="kernels are (in, heads, features)",
    settings={"cached": False, "told": True},
)
@binding(
    "multi_head_attention", api="flax.nnx.MultiHeadAttention(decode=True)", settings={"cached": True, "told": False}
)
@binding(
    "multi_head_attention",
    api="flax.nnx.MultiHeadAttention(decode=True,is_causal=True)",
    settings={"cached": True, "told": True},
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
    cached: bool,
    told: bool,
) -> Any:
    require(not cached or (is_causal and query.shape[1] <= key.shape[1]), "each step sees the keys up to its own")
    require(bias_kv is None and not add_zero_attn, "no keys are appended")
    require(sliding_window is None, "there is no sliding window")
    require(key.shape == value.shape, "key and value must have one shape")
    require(k_proj_weight.shape == v_proj_weight.shape, "the heads of key and value have one width")
    require(all(mask is None or mask.dtype == bool for mask in (attn_mask, key_mask)), "masks are boolean")
    inner, kv_inner = q_proj_weight.shape[0], k_proj_weight.shape[0]
    # The layer initialises its projections in this order.
    kernels = [q_proj_weight.T, k_proj_weight.T, v_proj_weight.T, out_proj_weight.T]
    if in_proj_bias is not None:
        biases = jnp.split(in_proj_bias, [inner, inner + kv_inner])
    layer = nnx.MultiHeadAttention(
        num_heads,
        query.shape[2],
        qkv_features=inner,
        out_features=out_proj_weight.shape[0],
        num_kv_heads=num_kv_heads,
        in_kv_features=key.shape[2],
        dtype=compute_dtype(),
        param_dtype=q_proj_weight.dtype,
        kernel_init=lambda *_: kernels.pop(0),
        bias_init=nnx.initializers.zeros if in_proj_bias is None else lambda *_: biases.pop(0),
        out_bias_init=nnx.initializers.zeros if out_proj_bias is None else lambda *_: out_proj_bias,
        use_bias=in_proj_bias is not None or out_proj_bias is not None,
        decode=False,
        rngs=nnx.Rngs(0),
    )
    mask = attn_mask
    if key_mask is not None:
        mask = key_mask[:, None, None] if attn_mask is None else key_mask[:, None, None] & attn_mask
    if cached:
        y = decode(layer, query, key, value, mask, is_causal=told)
    else:
        y = layer(query, key, value, mask=mask, is_causal=is_causal)
    return y
