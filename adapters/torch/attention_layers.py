"""Attention and transformer layers in torch. On the meta device, a layer draws no random weights of its own."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


def masks(query: Any, key: Any, heads: int, attn_mask: Any, key_mask: Any, is_causal: bool) -> Any:
    """(attn_mask, key_padding_mask), in which True hides a key. is_causal is only a hint that the mask is causal."""
    require(attn_mask is None or not is_causal, "is_causal says that attn_mask is the causal mask")
    pairs, padding = (
        ~mask if mask is not None and mask.dtype == torch.bool else mask for mask in (attn_mask, key_mask)
    )
    shape = (query.shape[1], key.shape[1])
    if is_causal and key_mask is not None and key_mask.is_floating_point():
        pairs = key_mask.new_full(shape, -torch.inf).triu(1)
    elif is_causal:
        pairs = query.new_ones(shape, dtype=torch.bool).triu(1)
    elif pairs is not None and pairs.shape != shape:
        pairs = pairs.expand(query.shape[0], heads, *shape).flatten(0, 1)
    return pairs, padding


def call(layer: Any, given: dict[str, Any], *inputs: Any, **options: Any) -> Any:
    """A parameter that the layer has and we have not is one that does nothing: a bias of 0, or a norm's weight of 1."""
    like = next(iter(given.values()))
    parameters = {
        name: like.new_full(own.shape, int(name.endswith("weight"))) if given[name] is None else given[name]
        for name, own in layer.named_parameters()
    }
    return torch.func.functional_call(layer.eval(), parameters, inputs, options)


def require_one_width(
    query: Any, q_proj_weight: Any, k_proj_weight: Any, v_proj_weight: Any, out_proj_weight: Any
) -> None:
    widths = {weight.shape[0] for weight in (q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight)}
    require(widths == {query.shape[2]}, "every projection is as wide as the query, and heads are not grouped")


# By default the layer has need_weights, and so a softmax of its own. The function below takes the other path.
@binding(
    "multi_head_attention",
    api="torch.nn.MultiheadAttention",
    note="time comes first by default; True in a mask hides a key; is_causal is only a hint about attn_mask",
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
    require(sliding_window is None, "there is no sliding window")
    require_one_width(query, q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight)
    layer = torch.nn.MultiheadAttention(
        query.shape[2],
        num_heads,
        bias=in_proj_bias is not None or out_proj_bias is not None,
        add_bias_kv=bias_kv is not None,
        add_zero_attn=add_zero_attn,
        kdim=key.shape[2],
        vdim=value.shape[2],
        batch_first=True,
        device="meta",
    )
    given = {"out_proj.weight": out_proj_weight, "out_proj.bias": out_proj_bias, "in_proj_bias": in_proj_bias}
    if query.shape[2] == key.shape[2] == value.shape[2]:
        given.update(in_proj_weight=torch.cat([q_proj_weight, k_proj_weight, v_proj_weight]))
    else:
        given.update(q_proj_weight=q_proj_weight, k_proj_weight=k_proj_weight, v_proj_weight=v_proj_weight)
    if bias_kv is not None:
        given.update(bias_k=bias_kv[None, :1], bias_v=bias_kv[None, 1:])
    pairs, padding = masks(query, key, num_heads, attn_mask, key_mask, is_causal)
    y, _ = call(
        layer,
        given,
        query,
        key,
        value,
        key_padding_mask=padding,
        attn_mask=pairs,
        is_causal=is_causal,
    )
    return y


@binding(
    "multi_head_attention",
    api="torch.nn.functional.multi_head_attention_forward",
    note="time comes first; True in a mask hides a key; without need_weights it takes the fused kernel",
)
def multi_head_attention_without_weights(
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
    require(sliding_window is None, "there is no sliding window")
    require_one_width(query, q_proj_weight, k_proj_weight, v_proj_weight, out_proj_weight)
    pairs, padding = masks(query, key, num_heads, attn_mask, key_mask, is_causal)
    y, _ = F.multi_head_attention_forward(
        query.transpose(0, 1),
        key.transpose(0, 1),
        value.transpose(0, 1),
        embed_dim_to_check=query.shape[2],
        num_heads=num_heads,
        in_proj_weight=None,
        in_proj_bias=in_proj_bias,
        bias_k=None if bias_kv is None else bias_kv[None, :1],
        bias_v=None if bias_kv is None else bias_kv[None, 1:],
        add_zero_attn=add_zero_attn,
        dropout_p=0.0,
        out_proj_weight=out_proj_weight,
        out_proj_bias=out_proj_bias,
        key_padding_mask=padding,
        need_weights=False,
        attn_mask=pairs,
        use_separate_proj_weight=True,
        q_proj_weight=q_proj_weight,
        k_proj_weight=k_proj_weight,
        v_proj_weight=v_proj_weight,
        is_causal=is_causal,
    )
    return y.transpose(0, 1)


def named(prefix: str, weight: Any, bias: Any) -> dict[str, Any]:
    return {prefix + "weight": weight, prefix + "bias": bias}


def transformer(kind: Any, given: dict[str, Any], heads: int, **options: Any) -> Any:
    hidden, width = given["linear1.weight"].shape
    biased = any(name.endswith("bias") and tensor is not None for name, tensor in given.items())
    return kind(width, heads, hidden, dropout=0.0, batch_first=True, bias=biased, device="meta", **options)


@binding(
    "transformer_encoder_layer",
    api="torch.nn.TransformerEncoderLayer",
    note="by default time comes first and dropout is 0.1; True in a mask hides a key",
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
    given = named("self_attn.in_proj_", in_proj_weight, in_proj_bias)
    given |= named("self_attn.out_proj.", out_proj_weight, out_proj_bias)
    given |= named("linear1.", linear1_weight, linear1_bias) | named("linear2.", linear2_weight, linear2_bias)
    given |= named("norm1.", norm1_weight, norm1_bias) | named("norm2.", norm2_weight, norm2_bias)
    layer = transformer(
        torch.nn.TransformerEncoderLayer,
        given,
        num_heads,
        activation=activation,
        layer_norm_eps=eps,
        norm_first=norm_first,
    )
    pairs, padding = masks(x, x, num_heads, attn_mask, key_mask, is_causal)
    return call(layer, given, x, src_mask=pairs, src_key_padding_mask=padding, is_causal=is_causal)


@binding(
    "transformer_decoder_layer",
    api="torch.nn.TransformerDecoderLayer",
    note="by default time comes first and dropout is 0.1; True in a mask hides a key",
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
    given = named("self_attn.in_proj_", in_proj_weight, in_proj_bias)
    given |= named("self_attn.out_proj.", out_proj_weight, out_proj_bias)
    given |= named("multihead_attn.in_proj_", memory_in_proj_weight, memory_in_proj_bias)
    given |= named("multihead_attn.out_proj.", memory_out_proj_weight, memory_out_proj_bias)
    given |= named("linear1.", linear1_weight, linear1_bias) | named("linear2.", linear2_weight, linear2_bias)
    given |= named("norm1.", norm1_weight, norm1_bias) | named("norm2.", norm2_weight, norm2_bias)
    given |= named("norm3.", norm3_weight, norm3_bias)
    layer = transformer(
        torch.nn.TransformerDecoderLayer,
        given,
        num_heads,
        activation=activation,
        layer_norm_eps=eps,
        norm_first=norm_first,
    )
    pairs, padding = masks(x, x, num_heads, attn_mask, key_mask, is_causal)
    memory_pairs, memory_padding = masks(x, memory, num_heads, memory_attn_mask, memory_key_mask, memory_is_causal)
    return call(
        layer,
        given,
        x,
        memory,
        tgt_mask=pairs,
        memory_mask=memory_pairs,
        tgt_key_padding_mask=padding,
        memory_key_padding_mask=memory_padding,
        tgt_is_causal=is_causal,
        memory_is_causal=memory_is_causal,
    )
