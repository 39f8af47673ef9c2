"""Attention in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require
from ..windows import decoding_steps, packed_offsets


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
    "scaled_dot_product_attention",
    api="torch.nn.functional.scaled_dot_product_attention(causal_lower_right)",
    back_end=True,
    note="it decodes in steps, whose keys and values are the filled part of a cache",
)
def decoding(
    query: Any, key: Any, value: Any, *, dropout_p: float, is_causal: bool, scale: float | None, enable_gqa: bool
) -> Any:
    require(is_causal and 0 < query.shape[-2] <= key.shape[-2], "each step sees the keys up to its own")
    from torch.nn.attention.bias import causal_lower_right  # it loads the compiler

    steps = [
        F.scaled_dot_product_attention(
            query[..., start:end, :],
            key[..., :end, :],
            value[..., :end, :],
            causal_lower_right(end - start, end),
            scale=scale,
            enable_gqa=enable_gqa,
        )
        for start, end in decoding_steps(query.shape[-2])
    ]
    return torch.cat(steps, dim=-2)


@binding(
    "scaled_dot_product_attention",
    api="torch.nn.functional.scaled_dot_product_attention(jagged)",
    back_end=True,
    note="packed sequences are nested tensors",
)
def packed(
    query: Any,
    key: Any,
    value: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    sequence_starts: tuple[int, ...] | None,
) -> Any:
    require(query.ndim == 4 and query.shape[:-1] == key.shape[:-1], "each position has a query and a key in each head")
    require(query.numel() > 0, "there is at least one sequence")
    require(query.is_cuda or not is_causal, "on the CPU nested tensors take no mask, and so no is_causal")
    batch, _, positions, _ = query.shape
    offsets = torch.tensor(packed_offsets(batch, positions, sequence_starts), device=query.device)
    rows = (x.transpose(1, 2).flatten(0, 1) for x in (query, key, value))
    stored = (x if x.is_cuda else x.contiguous() for x in rows)  # the CPU's back end declines any other
    q, k, v = (torch.nested.nested_tensor_from_jagged(x, offsets).transpose(1, 2) for x in stored)
    y = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal, scale=scale)
    return y.transpose(1, 2).values().unflatten(0, (batch, positions)).transpose(1, 2)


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
