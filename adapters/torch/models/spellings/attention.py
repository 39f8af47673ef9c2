"""Calls of attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from .readers import Arrange, F, Moved, Spelt, reads, with_axis


@reads("scaled_dot_product_attention")
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Spelt | None:
    if dropout_p:
        return None
    inputs = {"query": query, "key": key, "value": value}
    rank = max(x.ndim for x in inputs.values())
    tensors = {name: Moved(x, with_axis(tuple(range(rank - x.ndim)))) for name, x in inputs.items()}
    options = {"is_causal": is_causal, "scale": None if scale is None else float(scale), "enable_gqa": enable_gqa}
    op = "scaled_dot_product_attention"
    return Spelt(op, F + op, {**tensors, "attn_mask": attn_mask}, options)


def _third(index: int) -> Arrange:
    return lambda array: np.split(array, 3)[index]


def _kept(*shape: int) -> Arrange:
    """True hides a key in torch's layer, and keeps it in ours."""
    return lambda mask: (~mask if mask.dtype == bool else mask).reshape(shape)


@reads("F.multi_head_attention_forward")
def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Any,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Spelt | None:
    # is_causal is a hint, which takes the mask's place only where the fused kernel needs no other mask.
    causal = is_causal and key_padding_mask is None and not need_weights
    if (training and dropout_p) or (causal and add_zero_attn):
        return None
    if any(x is not None for x in (bias_k, bias_v, static_k, static_v)):
        return None
    batch_first: Arrange = with_axis(0) if query.ndim == 2 else lambda array: array.swapaxes(0, 1)
    batch, pairs = 1 if query.ndim == 2 else query.shape[1], (len(query), len(key))
    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    weights = separate if use_separate_proj_weight else [Moved(in_proj_weight, _third(i)) for i in range(3)]
    tensors = {
        **{name: Moved(x, batch_first) for name, x in {"query": query, "key": key, "value": value}.items()},
        **dict(zip(("q_proj_weight", "k_proj_weight", "v_proj_weight"), weights, strict=True)),
        "out_proj_weight": out_proj_weight,
        "in_proj_bias": in_proj_bias,
        "out_proj_bias": out_proj_bias,
        "key_mask": Moved(key_padding_mask, _kept(batch, len(key))),
    }
    if attn_mask is not None and not causal:
        tensors["attn_mask"] = Moved(attn_mask, _kept(*((batch, num_heads) if attn_mask.ndim == 3 else ()), *pairs))
    api = "torch.nn.MultiheadAttention" if need_weights else F + "multi_head_attention_forward"
    options = {"num_heads": num_heads, "is_causal": bool(causal), "add_zero_attn": bool(add_zero_attn)}
    return Spelt("multi_head_attention", api, tensors, options, (Moved(0, batch_first),))
