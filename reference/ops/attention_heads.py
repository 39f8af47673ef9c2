"""Attention layers: project, attend in several heads, and project again."""

from __future__ import annotations

from typing import Any

from layerdiff.reference.arrays import Array, broadcast, namespace, unbroadcast
from layerdiff.reference.definition import Function, Result, op, require, require_shape

from .attention import scaled_dot_product_attention
from .linear import linear


def joint_mask(
    query: Array,
    key: Array,
    attn_mask: Array | None,
    key_mask: Array | None,
    is_causal: bool,
    sliding_window: int | None = None,
) -> Array:
    """All masks as one of (batch or 1, heads or 1, queries, keys), which is additive if any of them is."""
    require(sliding_window is None or sliding_window >= 1, f"sliding_window must be positive, not {sliding_window}")
    xp = namespace(query)
    lag = (xp.arange(query.shape[-2])[:, None] - xp.arange(key.shape[-2]))[None, None]
    visible = ((lag >= 0) | (not is_causal)) & (xp.abs(lag) < (sliding_window or xp.inf))
    masks = [mask for mask in (attn_mask, None if key_mask is None else key_mask[:, None, None]) if mask is not None]
    added = [mask for mask in masks if mask.dtype != bool]
    for mask in masks:
        visible = visible & mask if mask.dtype == bool else visible
    return xp.where(visible, sum(added[1:], added[0]), -xp.inf) if added else visible


def _split(x: Array, heads: int) -> Array:
    """(batch, positions, heads · features) to (batch, heads, positions, features)."""
    require(heads >= 1 and x.shape[2] % heads == 0, f"{heads} heads do not divide {x.shape[2]} features")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _join(x: Array) -> Array:
    batch, heads, positions, features = x.shape
    return x.swapaxes(1, 2).reshape(batch, positions, heads * features)


def _project(x: Array, weight: Array | None, bias: Array | None) -> Result:
    """`linear`, whose weight is the identity if it is absent."""
    if weight is not None:
        return linear(x, weight, bias)
    require_shape("a bias", bias, x.shape[2:])
    return x if bias is None else x + bias, lambda dy: (dy, None, dy.sum(axis=(0, 1)))


def _append(x: Array, row: Array | None, zeros: bool) -> Result:
    """Add positions after the last: `row` if there is one, and then one of zeros if asked."""
    require_shape("each half of bias_kv", row, x.shape[2:])
    xp, (batch, count, features) = namespace(x), x.shape
    rows = [] if row is None else [xp.tile(row, (batch, 1, 1))]
    y = xp.concatenate([x, *rows, xp.zeros_like(x, shape=(batch, int(zeros), features))], axis=1)
    return y, lambda dy: (dy[:, :count], None if row is None else dy[:, count].sum(axis=0))


def attend_by_heads(
    attention: Function,
    query: Array,
    key: Array,
    value: Array,
    q_proj_weight: Array | None,
    k_proj_weight: Array | None,
    v_proj_weight: Array | None,
    out_proj_weight: Array | None,
    num_heads: int,
    in_proj_bias: Array | None,
    out_proj_bias: Array | None,
    attn_mask: Array | None,
    is_causal: bool,
    key_mask: Array | None = None,
    bias_kv: Array | None = None,
    num_kv_heads: int | None = None,
    add_zero_attn: bool = False,
    sliding_window: int | None = None,
    scale: float | None = None,
) -> Result:
    """Multi-head attention, with `attention` for the scaled dot product."""
    require(query.ndim == key.ndim == value.ndim == 3, "query, key and value must be (batch, positions, features)")
    require(len(query) == len(key) == len(value), "query, key and value must have one batch size")
    xp, inputs, weights = namespace(query), (query, key, value), (q_proj_weight, k_proj_weight, v_proj_weight)
    require(all(weight is None or weight.ndim == 2 for weight in weights), "a projection's weight must be (out, in)")
    widths = [x.shape[2] if weight is None else len(weight) for x, weight in zip(inputs, weights, strict=True)]
    require_shape("in_proj_bias", in_proj_bias, (sum(widths),))
    require_shape("bias_kv", bias_kv, (2, widths[1]))
    require_shape("key_mask", key_mask, key.shape[:2])
    full = (len(query), num_heads, query.shape[1], key.shape[1])
    require(attn_mask is None or broadcast(attn_mask.shape, full) == full, f"attn_mask must broadcast to {full}")

    biases = [None] * 3 if in_proj_bias is None else xp.split(in_proj_bias, [widths[0], widths[0] + widths[1]])
    (q, q_back), (k, k_back), (v, v_back) = map(_project, inputs, weights, biases)
    rows = (None, None) if bias_kv is None else (bias_kv[0], bias_kv[1])
    (k, more_k_back), (v, more_v_back) = _append(k, rows[0], add_zero_attn), _append(v, rows[1], add_zero_attn)
    mask = joint_mask(query, key, attn_mask, key_mask, is_causal, sliding_window)
    unmasked = xp.full((*mask.shape[:-1], k.shape[1] - key.shape[1]), mask.dtype == bool, mask.dtype)
    kv_heads = num_heads if num_kv_heads is None else num_kv_heads
    heads, attention_back = attention(
        query=_split(q, num_heads),
        key=_split(k, kv_heads),
        value=_split(v, kv_heads),
        attn_mask=xp.concatenate([mask, unmasked], axis=-1),
        is_causal=False,
        scale=scale,
        enable_gqa=True,
    )
    y, out_back = _project(_join(heads), out_proj_weight, out_proj_bias)

    def pullback(dy: Array) -> tuple[Array, ...]:
        djoined, dout_weight, dout_bias = out_back(dy)
        dq, dk, dv, dmask = attention_back(_split(djoined, num_heads))
        (dk, dbias_k), (dv, dbias_v) = more_k_back(_join(dk)), more_v_back(_join(dv))
        dinputs, dweights, dbiases = zip(q_back(_join(dq)), k_back(dk), v_back(dv), strict=True)
        dattn_mask = dkey_mask = None
        if attn_mask is not None and attn_mask.dtype != bool:
            dattn_mask = unbroadcast(dmask[..., : key.shape[1]], attn_mask.shape)
        if key_mask is not None and key_mask.dtype != bool:
            dkey_mask = dmask[..., : key.shape[1]].sum(axis=(1, 2))
        din_bias = None if in_proj_bias is None else xp.concatenate(dbiases)
        dbias_kv = None if bias_kv is None else xp.stack([dbias_k, dbias_v])
        return *dinputs, *dweights, dout_weight, din_bias, dout_bias, dattn_mask, dkey_mask, dbias_kv

    return y, pullback


@op
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    q_proj_weight: Array,
    k_proj_weight: Array,
    v_proj_weight: Array,
    out_proj_weight: Array,
    num_heads: int,
    in_proj_bias: Array | None = None,
    out_proj_bias: Array | None = None,
    attn_mask: Array | None = None,
    key_mask: Array | None = None,
    bias_kv: Array | None = None,
    is_causal: bool = False,
    num_kv_heads: int | None = None,
    add_zero_attn: bool = False,
    sliding_window: int | None = None,
) -> Result:
    """Project query, key and value, (batch, positions, features); attend in each head; and project the joined heads.

    in_proj_bias is the three biases, end to end. attn_mask broadcasts to (batch, heads, queries, keys), and key_mask
    is (batch, keys): each is added to the logits or, if boolean, keeps what is true. Query i sees key j only if
    |i - j| < sliding_window. bias_kv, (2, features), is one more projected key and value that every query sees, and
    add_zero_attn appends another of zeros. A head whose query sees no key has no answer; it gives zeros.
    """
    return attend_by_heads(scaled_dot_product_attention, **locals())


def attend_by_groups(attention: Function, query: Array, key: Array, value: Array, **others: Any) -> Result:
    valid = query.ndim == key.ndim == value.ndim == 4 and key.shape[1] == value.shape[1]
    require(valid, "query, key and value must be (batch, heads, positions, features), with a value for each key head")
    heads, kv_heads = query.shape[1], key.shape[1]
    y, layer_back = attend_by_heads(
        attention, _join(query), _join(key), _join(value), num_heads=heads, num_kv_heads=kv_heads, **others
    )

    def pullback(dy: Array) -> tuple[Array, ...]:
        dquery, dkey, dvalue, *dparameters, dmask, _, _ = layer_back(_join(dy))
        return _split(dquery, heads), _split(dkey, kv_heads), _split(dvalue, kv_heads), dmask, *dparameters

    return _split(y, heads), pullback


@op
def grouped_query_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    sliding_window: int | None = None,
    q_proj_weight: Array | None = None,
    k_proj_weight: Array | None = None,
    v_proj_weight: Array | None = None,
    out_proj_weight: Array | None = None,
    in_proj_bias: Array | None = None,
    out_proj_bias: Array | None = None,
) -> Result:
    """Attention over (batch, heads, positions, features), in which a run of query heads shares each key and value head.

    With projections it is a whole layer: they act on all heads of a position, joined, as in `multi_head_attention`.
    """
    return attend_by_groups(scaled_dot_product_attention, **locals())
