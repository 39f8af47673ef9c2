"""Attention in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("scaled_dot_product_attention", api="torch.nn.functional.scaled_dot_product_attention")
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
    require(attn_mask is None or not is_causal, "attn_mask and is_causal exclude each other")
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p=dropout_p, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa
    )


@binding(
    "grouped_query_attention", api="torch.nn.functional.scaled_dot_product_attention", note="it needs enable_gqa=True"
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
    require(sliding_window is None, "there is no sliding window")
    require(attn_mask is None or not is_causal, "attn_mask and is_causal exclude each other")
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p=0.0, is_causal=is_causal, scale=scale, enable_gqa=True
    )
