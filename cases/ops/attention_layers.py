"""Attention with parameters of its own, and the transformer layers that are built from it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Item, Options, Tensors, declare, each
from layerdiff.cases.declare.draw import Draw, Role, Shape
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.attention_heads import joint_mask

from .attention import default_scale

MASKS = ("attn_mask", "key_mask")
DECODER_MASKS = (*MASKS, "memory_attn_mask", "memory_key_mask")
HALF, OFTEN, SELDOM = (False, True), (False, True, True), (False, False, False, False, True)


def wanted(d: Draw, names: Sequence[str], odds: Sequence[bool]) -> list[str]:
    """Which of some optional tensors to give. They come together, since frameworks have one switch for them.

    The odds leave each framework cases that it can express. A user who names a tensor gets it often.
    """
    given = [name for name in names if name in (*d.narrowing.present, *d.pins.shapes)]
    allowed = [name for name in names if d.narrowing.allows(name) or name in given]
    if d.narrowing.names is not None:
        odds = OFTEN
    elif d.pins.shapes:
        return given
    drawn = bool(allowed) and d.choice(f"{names[0]} is given", odds)
    return allowed if drawn else given


def together(d: Draw, shapes: Mapping[str, Shape], role: Role, odds: Sequence[bool] = OFTEN) -> None:
    for name in wanted(d, list(shapes), odds):
        d.tensor(name, shapes[name], role)


def seldom(d: Draw, name: str, others: Sequence[Any]) -> Any:
    """An option that few frameworks have, and which is therefore set in only a quarter of the cases."""
    return d.option(name, others if d.narrowing.names is not None or d.choice(f"{name} may be set", HALF) else ())


def masks(d: Draw, full: Shape, prefix: str = "", names: Sequence[str] = MASKS) -> None:
    """The masks of logits of this shape, all of one kind."""
    batch, _, queries, keys = full
    seldom(d, f"{prefix}is_causal", (True,))
    forms = {"attn_mask": ((queries, keys), (batch, 1, queries, keys), full), "key_mask": ((batch, keys),)}
    given = [name for name in names if wanted(d, [prefix + name], (False, False, True))]
    kind: Role = d.choice(f"kind of {prefix}masks", ("keep", "penalty")) if given else "keep"
    for name in given:
        d.tensor(
            prefix + name, d.pins.shapes.get(prefix + name) or d.choice(f"{prefix}{name} shape", forms[name]), kind
        )


def sequences(d: Draw, name: str, heads: int, longest: Sequence[int], least: int = 1, later: int = 1) -> Shape:
    """(batch, positions, features), with at least `least` features, which the heads divide."""
    shape = d.shape(name, (3,), longest=longest, least=(1, math.ceil(least / heads)), later=later)
    d.require(len(shape) == 3, f"{name} must be (batch, positions, features)")
    return shape if name in d.pins.shapes else (*shape[:2], shape[2] * heads)


def count_keys(d: Draw, name: str, queries: int, longest: int) -> int:
    keys = d.size(name, -2, longest=longest, empty=False)
    return queries if name not in d.pins.shapes and d.choice("as many keys as queries", HALF) else keys


def width(d: Draw, name: str, axis: int, usual: int, multiple: int = 1) -> int:
    """A width that some frameworks tie to another, and so is seldom drawn apart."""
    if name in d.pins.shapes:
        return d.pinned(name, axis)
    return multiple * d.choice(f"{name} width", (1, 3, 8)) if d.choice(f"{name} has its own width", SELDOM) else usual


def _blind(query: Values, key: Values, tensors: Tensors, options: Options, prefix: str = "") -> Values:
    """(batch, heads, queries, 1), or a shape that broadcasts to it: where a query sees no key."""
    attn_mask, key_mask = (tensors.get(prefix + name) for name in MASKS)
    mask = joint_mask(query, key, attn_mask, key_mask, options[f"{prefix}is_causal"], options.get("sliding_window"))
    return np.asarray(~(mask if mask.dtype == bool else mask != -np.inf).any(axis=-1, keepdims=True))


def blind_rows(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """One head with no answer leaves its query with none."""
    if "bias_kv" in tensors or options.get("add_zero_attn"):
        return {}
    blind = np.asarray(_blind(tensors["query"], tensors["key"], tensors, options).any(axis=1))
    return {0: blind, "query": blind}


def blind_heads(tensors: Tensors, options: Options) -> dict[Item, Values]:
    blind = _blind(tensors["query"], tensors["key"], tensors, options)
    if "out_proj_weight" in tensors or "q_proj_weight" in tensors:
        blind = np.asarray(blind.any(axis=1, keepdims=True))
    return {0: blind, "query": blind}


def blind_positions(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """Such a position of x keeps its gradient, since others attend to it."""
    blind = _blind(tensors["x"], tensors["x"], tensors, options)
    if "memory" in tensors:
        blind = blind | _blind(tensors["x"], tensors["memory"], tensors, options, "memory_")
    return {0: np.asarray(blind.any(axis=1))}


@declare(constant=("query_mask", "key_mask"), logits=("key_mask",), undefined=blind_rows)
def additive_attention(d: Draw) -> None:
    batch, queries, features = sequences(d, "query", 1, (33, 513, 300), later=2)
    keys = count_keys(d, "key", queries, 2100)
    values = d.size("value", -1, longest=300, empty=False)
    d.afford(batch * queries * keys * features * 2)
    d.tensor("query", (batch, queries, features))
    d.tensor("key", (batch, keys, features))
    d.tensor("value", (batch, keys, values))
    d.optional("weight", (features,), "weight")
    d.option("is_causal", (True,))
    boolean = d.choice("the masks are boolean", (True, True, False))
    together(d, {"query_mask": (batch, queries)}, "keep" if boolean else "data", HALF)
    together(d, {"key_mask": (batch, keys)}, "keep" if boolean else "penalty", HALF)


@declare(constant=MASKS, logits=MASKS, undefined=blind_rows, composite=True)
def multi_head_attention(d: Draw) -> None:
    heads = d.option("num_heads", (1, 2, 2, 3, 4), required=True)
    kv_heads = seldom(d, "num_kv_heads", [n for n in range(1, heads) if heads % n == 0]) or heads
    batch, queries, features = sequences(d, "query", heads, (300, 513, 33))
    keys = count_keys(d, "key", queries, 2100)
    # Only a decoder's self-attention can use a cache, and independent draws would seldom make one.
    if d.narrowing.names is None and not d.pins.shapes and d.choice("as in a decoder", SELDOM[1:]):
        keys, d.options = queries, {"is_causal": True, "add_zero_attn": False, "sliding_window": None} | d.options
    d.afford(batch * heads * queries * keys * 3)
    key_width = width(d, "key", -1, features)
    value_width = width(d, "value", -1, key_width)
    inner = width(d, "q_proj_weight", 0, features, heads)
    k_inner = inner // heads * kv_heads
    together(d, {"bias_kv": (2, k_inner)}, "bias", SELDOM)
    v_inner = k_inner if "bias_kv" in d.slots else width(d, "v_proj_weight", 0, k_inner, kv_heads)
    outputs = width(d, "out_proj_weight", 0, features)
    d.tensor("query", (batch, queries, features))
    d.tensor("key", (batch, keys, key_width))
    d.tensor("value", (batch, keys, value_width))
    d.tensor("q_proj_weight", (inner, features), "weight")
    d.tensor("k_proj_weight", (k_inner, key_width), "weight")
    d.tensor("v_proj_weight", (v_inner, value_width), "weight")
    d.tensor("out_proj_weight", (outputs, v_inner // kv_heads * heads), "weight")
    together(d, {"in_proj_bias": (inner + k_inner + v_inner,), "out_proj_bias": (outputs,)}, "bias")
    masks(d, (batch, heads, queries, keys))
    seldom(d, "add_zero_attn", (True, False))
    seldom(d, "sliding_window", (2, 1, 3, None, None))


@declare(
    constant=("attn_mask",), logits=("attn_mask",), undefined=blind_heads, spelled_out=default_scale, composite=True
)
def grouped_query_attention(d: Draw) -> None:
    shape = d.shape("query", (4,), longest=(33, 3, 513, 67), least=(1, 1, 1), later=1)
    d.require(len(shape) == 4, "query must be (batch, heads, positions, features)")
    batch, heads, queries, features = shape
    if "key" in d.pins.shapes:
        kv_heads = d.pinned("key", -3)
    elif "query" in d.pins.shapes:
        kv_heads = d.choice("key heads", [n for n in range(1, heads + 1) if heads % n == 0] or [0])
    else:
        kv_heads, heads = heads, heads * d.choice("group", (2, 2, 3, 1))
    keys = count_keys(d, "key", queries, 2100)
    d.afford(batch * heads * queries * keys * 3)
    d.tensor("query", (batch, heads, queries, features))
    for name in ("key", "value"):
        d.tensor(name, (batch, kv_heads, keys, features))
    wide, narrow = heads * features, kv_heads * features
    widths = {"q": wide, "k": narrow, "v": narrow, "out": wide}
    together(d, {f"{name}_proj_weight": (n, n) for name, n in widths.items()}, "weight", (False, False, True))
    projected = "q_proj_weight" in d.slots
    biases = {"in_proj_bias": (wide + 2 * narrow,), "out_proj_bias": (wide,)}
    together(d, biases, "bias", OFTEN if projected else (False,))
    d.option("scale", () if projected and d.narrowing.names is None else (0.3, 1.0, 0.1, 2.0))
    seldom(d, "sliding_window", (2, 1, 3))
    masks(d, (batch, heads, queries, keys), names=("attn_mask",))


def transformer(d: Draw, decoder: bool) -> None:
    """Sizes are modest: every noisy trial runs the whole layer, and every long sum widens the bounds."""
    heads = d.option("num_heads", (1, 2, 2, 3), required=True)
    # A norm over one or two features passes back almost nothing but rounding errors.
    batch, positions, features = shape = sequences(d, "x", heads, (300, 67, 17), least=4, later=1 + decoder)
    hidden = d.size("linear1_weight", 0, longest=300, empty=False)
    d.afford(batch * positions * max(features, hidden) * 8)
    d.tensor("x", shape)
    d.tensor("linear1_weight", (hidden, features), "weight")
    d.tensor("linear2_weight", (features, hidden), "weight")
    keys = {"": positions}
    if decoder:
        keys["memory_"] = count_keys(d, "memory", positions, 513)
        d.tensor("memory", (batch, keys["memory_"], features))
    biases = {"linear1_bias": (hidden,), "linear2_bias": (features,)}
    for prefix, count in keys.items():
        d.afford(batch * heads * positions * count * 6)
        d.tensor(f"{prefix}in_proj_weight", (3 * features, features), "weight")
        d.tensor(f"{prefix}out_proj_weight", (features, features), "weight")
        biases |= {f"{prefix}in_proj_bias": (3 * features,), f"{prefix}out_proj_bias": (features,)}
        masks(d, (batch, heads, positions, count), prefix)
    norms = [f"norm{number + 1}" for number in range(2 + decoder)]
    together(d, {f"{norm}_weight": (features,) for norm in norms}, "weight")
    together(d, biases | {f"{norm}_bias": (features,) for norm in norms}, "bias")
    d.option("activation", ("gelu",))
    d.option("eps", (1e-3, 1e-6, 0.1))
    d.option("norm_first", (True,))


def other_order(options: Options) -> list[Convention]:
    return each("norm_first", not options["norm_first"])


@declare(constant=MASKS, logits=MASKS, undefined=blind_positions, conventions=other_order, composite=True)
def transformer_encoder_layer(d: Draw) -> None:
    transformer(d, decoder=False)


@declare(
    constant=DECODER_MASKS, logits=DECODER_MASKS, undefined=blind_positions, conventions=other_order, composite=True
)
def transformer_decoder_layer(d: Draw) -> None:
    transformer(d, decoder=True)
