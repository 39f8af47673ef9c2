"""Attention in jax and flax. Both put time before heads, and group queries whenever there are fewer key heads."""

from typing import Any

import jax
from flax import nnx

from ..binding import binding, require


@binding("scaled_dot_product_attention", api="jax.nn.dot_product_attention")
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
    require(value.shape == key.shape, "key and value must have one shape")
    require(query.shape[:-3] == key.shape[:-3] and query.shape[-3] >= key.shape[-3], "batches do not broadcast")
    is_mask = attn_mask is not None and attn_mask.dtype.name == "bool"
    q, k, v = query.swapaxes(-3, -2), key.swapaxes(-3, -2), value.swapaxes(-3, -2)
    y = jax.nn.dot_product_attention(
        q,
        k,
        v,
        bias=None if is_mask else attn_mask,
        mask=attn_mask if is_mask else None,
        scale=scale,
        is_causal=is_causal,
    )
    return y.swapaxes(-3, -2)


@binding("scaled_dot_product_attention", api="flax.nnx.dot_product_attention")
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
    require(query.shape[:-3] == key.shape[:-3] and query.shape[-3] >= key.shape[-3], "batches do not broadcast")
    is_mask = attn_mask is not None and attn_mask.dtype.name == "bool"
    q, k, v = query.swapaxes(-3, -2), key.swapaxes(-3, -2), value.swapaxes(-3, -2)
    y = nnx.dot_product_attention(
        q, k, v, bias=None if is_mask else attn_mask, mask=attn_mask if is_mask else None, is_causal=is_causal
    )
    return y.swapaxes(-3, -2)
