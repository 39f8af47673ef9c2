"""Attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from layerdiff.reference.arrays import Added, Array, broadcast, namespace, transposed, unbroadcast
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.windows import Sizes, per_axis

from .activation import tanh
from .softmax import softmax


def visible_keys(query: Array, key: Array, attn_mask: Array | None, is_causal: bool, **pattern: Any) -> Array:
    """Which keys each query may see, as an array that broadcasts to (..., queries, keys)."""
    visible = _by_position(query, key, is_causal, **pattern)
    if attn_mask is None:
        return visible
    return visible & (attn_mask if attn_mask.dtype == bool else attn_mask != -math.inf)


def _by_position(
    query: Array,
    key: Array,
    is_causal: bool,
    sliding_window: Sizes | None = None,
    sequence_starts: Sequence[int] | None = None,
    query_lengths: Sequence[int] | None = None,
    key_lengths: Sequence[int] | None = None,
) -> Array:
    xp = namespace(query)
    i, j = xp.arange(query.shape[-2])[:, None], xp.arange(key.shape[-2])
    visible = (j <= i) | (not is_causal)
    if sliding_window is not None:
        back, ahead = per_axis("sliding_window", sliding_window, 2)
        visible = visible & (i - j < back) & (j - i < ahead)
    for start in sequence_starts or ():
        visible = visible & ((i < start) == (j < start))
    for name, position, lengths in (("query_lengths", i, query_lengths), ("key_lengths", j, key_lengths)):
        if lengths is not None:
            require(query.ndim >= 4 and len(lengths) == len(query), f"{name} must have one for each of the batch")
            visible = visible & (position < xp.asarray(lengths).reshape(-1, *[1] * (query.ndim - 1)))
    return visible


def _with_sinks(columns: Array, sinks: Array) -> Array:
    """One more key, which is the same for all queries of a head."""
    xp = namespace(columns)
    return xp.concatenate([columns, xp.broadcast_to(sinks, (*columns.shape[:-1], 1))], axis=-1)


def _weigh(
    normalize: Function, logits: Array, visible: Array, values: Array, rebuild: Callable[[Array], Array] | None = None
) -> Result:
    """The mean of the visible values, weighted by the softmax of their logits. It is 0 if none is visible."""
    xp = namespace(logits)
    blind = ~visible.any(axis=-1, keepdims=True)
    logits = xp.where(blind, 0, xp.where(visible, logits, -xp.inf))
    weights, normalize_back = normalize(logits, dim=-1)
    weights = xp.where(blind, 0, weights)
    y = weights @ values

    def pullback(dy: Array) -> tuple[Array, Array]:
        dweights = unbroadcast(dy @ transposed(values), weights.shape)
        p = xp.where(blind, 0, rebuild(logits)) if rebuild else weights
        if rebuild:
            dlogits = p * (dweights - (dy * y).sum(axis=-1, keepdims=True))
        else:
            (dlogits,) = normalize_back(dweights)
        return xp.where(blind, 0, dlogits), unbroadcast(transposed(p) @ dy, values.shape)

    return y.copy(), pullback


def attend(
    normalize: Function,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    softcap: float | None = None,
    sinks: Array | None = None,
    rebuild: Callable[[Array, Array], Array] | None = None,
    squash: Function = tanh,
    **pattern: Any,
) -> Result:
    """Attention with `normalize` as its softmax, and `squash` as the tanh of its cap.

    With `rebuild`, the backward pass is a fused kernel's: it computes the logits again, and `rebuild` makes the
    weights from the forward pass's logits and those.
    """
    require(query.ndim == key.ndim == value.ndim >= 2 + enable_gqa, "query, key and value must have one rank")
    require(key.shape[-1] == query.shape[-1], "query and key must have the same last axis")
    require(key.shape[-2] == value.shape[-2], "there must be as many values as keys")
    require(scale is not None or query.shape[-1], "there is no default scale for queries with no features")
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    (keys, keys_back), (values, values_back) = (_share(t, query, enable_gqa) for t in (key, value))
    leading = [t.shape[:-2] for t in (query, keys, values)]
    require(broadcast(*leading) is not None, f"the batch and head axes of query, key and value differ: {leading}")
    require(softcap is None or softcap > 0, f"softcap must be positive, not {softcap}")
    require(sinks is None or (query.ndim >= 3 and sinks.shape == query.shape[-3:-2]), "sinks must be (heads,)")
    xp, count = namespace(query), key.shape[-2]

    def score() -> Result:
        logits, cap_back = query @ transposed(keys) * scale, lambda dy: (dy,)
        if softcap:
            squashed, cap_back = squash(logits / softcap)
            logits = softcap * squashed
        if attn_mask is not None:
            fits = broadcast(attn_mask.shape, logits.shape) == logits.shape
            require(fits, f"attn_mask has shape {attn_mask.shape}, which does not broadcast to {logits.shape}")
            logits = logits if attn_mask.dtype == bool else logits + attn_mask
        return logits if sinks is None else _with_sinks(logits, sinks[:, None, None]), cap_back

    def anew(saved: Array) -> Array:
        return rebuild and rebuild(saved, xp.where(visible, score()[0], saved))

    (logits, cap_back), visible = score(), visible_keys(query, key, attn_mask, is_causal, **pattern)
    if sinks is not None:
        visible = _with_sinks(xp.broadcast_to(visible, (*visible.shape[:-1], count)), xp.asarray(True))
        values = transposed(_with_sinks(transposed(values), xp.zeros_like(values, shape=())))
    y, weigh_back = _weigh(normalize, logits, visible, values, anew if rebuild else None)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dall, dvalues = weigh_back(dy)
        dlogits = dall[..., :count]
        dscores = cap_back(dlogits)[0] * scale
        return (
            unbroadcast(dscores @ keys, query.shape),
            *keys_back(unbroadcast(transposed(dscores) @ query, keys.shape)),
            *values_back(dvalues[..., :count, :]),
            None if attn_mask is None else unbroadcast(dlogits, attn_mask.shape),
            *(() if sinks is None else [unbroadcast(dall[..., count:], (len(sinks), 1, 1)).reshape(sinks.shape)]),
        )

    return y, pullback


def _share(x: Array, query: Array, grouped: bool) -> Result:
    """Repeat each head of x for the query heads of its group."""
    if not grouped or x.shape[-3] == query.shape[-3]:
        return x, lambda dx: (dx,)
    heads = x.shape[-3]
    require(heads and query.shape[-3] % heads == 0, f"{heads} key heads do not divide {query.shape[-3]} query heads")
    group = query.shape[-3] // heads
    return x.repeat(group, axis=-3), lambda dx: (dx.reshape(*x.shape[:-2], group, *x.shape[-2:]).sum(axis=-3),)


@op
def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    softcap: float | None = None,
    sliding_window: Sizes | None = None,
    sequence_starts: Sequence[int] | None = None,
    query_lengths: Sequence[int] | None = None,
    key_lengths: Sequence[int] | None = None,
    sinks: Added | None = None,
) -> Result:
    """softmax(QKᵀ · scale + mask) V, over (..., heads, positions, features). The scale defaults to 1/√features.

    A boolean mask keeps the keys where it is true, and the causal mask lets query i see keys 0 to i. A query that sees
    no key has no answer; it gets zeros.

    With a soft cap c, the logits are c·tanh(QKᵀ · scale / c) before the mask. A sliding window w, or (back, ahead),
    shows key j to query i only if -ahead < i - j < back. In packed sequences, a new one begins at each position of
    `sequence_starts`, and none sees another. The lengths are those of each padded sequence along the first axis.
    `sinks`, (heads,), are the logits of one more key, which every query sees and whose value is 0.
    """
    arguments = dict(locals())
    require(arguments.pop("dropout_p") == 0, "the reference draws no random numbers: dropout_p must be 0")
    return attend(softmax, **arguments)


def attend_additively(
    normalize: Function,
    squash: Function,
    query: Array,
    key: Array,
    value: Array,
    weight: Array | None,
    query_mask: Array | None,
    key_mask: Array | None,
    is_causal: bool,
) -> Result:
    """Additive attention with `normalize` as its softmax and `squash` as its tanh."""
    require(query.ndim == key.ndim == value.ndim == 3, "query, key and value must be (batch, positions, features)")
    require_shape("key", key, (len(query), value.shape[1], query.shape[2]))
    require_shape("value", value, (len(query), *value.shape[1:]))
    require_shape("weight", weight, query.shape[2:])
    require_shape("query_mask", query_mask, query.shape[:2])
    require_shape("key_mask", key_mask, key.shape[:2])
    xp = namespace(query)
    pairs, pairs_back = squash(query[:, :, None] + key[:, None])
    logits = (pairs if weight is None else pairs * weight).sum(axis=-1)
    mask = None if key_mask is None else key_mask[:, None]
    if mask is not None and mask.dtype != bool:
        logits = logits + mask
    y, weigh_back = _weigh(normalize, logits, visible_keys(query, key, mask, is_causal), value)

    def masked(rows: Array) -> Array:
        if query_mask is None:
            return rows
        return xp.where(query_mask[..., None], rows, 0) if query_mask.dtype == bool else rows * query_mask[..., None]

    def pullback(dy: Array) -> tuple[Array, ...]:
        dlogits, dvalue = weigh_back(masked(dy))
        dterms = dlogits[..., None]
        (dsums,) = pairs_back(dterms * (xp.ones_like(pairs) if weight is None else weight))
        dweight = (dterms * pairs).sum(axis=(0, 1, 2))
        return dsums.sum(axis=2), dsums.sum(axis=1), dvalue, dweight, (dy * y).sum(axis=-1), dlogits.sum(axis=1)

    return masked(y).copy(), pullback


@op
def additive_attention(
    query: Array,
    key: Array,
    value: Array,
    weight: Array | None = None,
    query_mask: Array | None = None,
    key_mask: Array | None = None,
    is_causal: bool = False,
) -> Result:
    """Bahdanau's attention over (batch, positions, features): the logit of a key is Σ weight · tanh(query + key).

    The masks are (batch, positions). A boolean one keeps what is true, and a query that is not kept gets zeros.
    Otherwise key_mask is added to the logits, and query_mask scales the result.
    """
    return attend_additively(softmax, tanh, query, key, value, weight, query_mask, key_mask, is_causal)
