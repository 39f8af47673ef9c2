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
