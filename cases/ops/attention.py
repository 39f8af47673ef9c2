"""Attention."""

from __future__ import annotations

import math
from collections.abc import Mapping

from layerdiff.cases.declare.catalogue import Convention, Item, Options, Tensors, declare
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.attention import visible_keys

from .masks import lengths, with_pinned_batch

PATTERN = ("sliding_window", "sequence_starts", "query_lengths", "key_lengths")


def blind_queries(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """A query that may see no key has no answer, and so no gradient either."""
    pattern = {name: options[name] for name in ("is_causal", *PATTERN)}
    visible = visible_keys(tensors["query"], tensors["key"], tensors.get("attn_mask"), **pattern)
    blind = ~visible.any(axis=-1, keepdims=True)
    return {0: blind, "query": blind}


def default_scale(shapes: Mapping[str, Shape], options: Options) -> Options:
    return {"scale": 1 / math.sqrt(shapes["query"][-1] or 1)} if options["scale"] is None else {}


@declare(
    constant=("attn_mask",),
    logits=("attn_mask",),
    undefined=blind_queries,
    spelled_out=default_scale,
    conventions=lambda _: [Convention({"scale": 1.0}, name="unscaled logits")],
)
def scaled_dot_product_attention(d: Draw) -> None:
    padded = any(d.options.get(name) is not None for name in PATTERN[2:])
    shape = d.shape(
        "query", (4,) if padded else (4, 4, 3), longest=(33, 33, 513, 300), least=(1,), later=2, any_rank=True
    )
    d.require(len(shape) >= 3, "query must have at least three axes")
    *batch, heads, queries, features = with_pinned_batch(d, shape, *PATTERN[2:])
    keys = d.size("key", -2, longest=5000, empty=False)
    width = d.size("value", -1, longest=300)
    if "value" not in d.pins.shapes and width and d.choice("values are as wide as keys", (True, False)):
        width = features
    used = d.extras("softcap", *PATTERN, "sinks")
    if "key" not in d.pins.shapes and ("sequence_starts" in used or d.choice("self-attention", (False, False, True))):
        keys = queries or 1
    key_heads = heads
    if d.option("enable_gqa", (True,)):
        if "key" in d.pins.shapes:
            key_heads = d.pinned("key", -3)
        elif "query" in d.pins.shapes:
            key_heads = d.choice("key heads", [n for n in range(1, heads + 1) if heads % n == 0] or [0])
        else:
            heads *= d.choice("group", (1, 2, 2, 3))
    d.option("scale", (0.3, 1.0, 0.1, 2.0))
    d.afford(math.prod(batch) * heads * queries * keys * 3)
    d.tensor("query", (*batch, heads, queries, features))
    d.tensor("key", (*batch, key_heads, keys, features))
    d.tensor("value", (*batch, key_heads, keys, width))
    always_masked = "attn_mask" in (*d.narrowing.present, *d.pins.shapes)
    if not d.option("is_causal", () if always_masked else (True,)) or always_masked:
        mask(d, (*batch, heads, queries, keys))
    d.extra("softcap", (2.0, 0.7, 30.0, 50.0), used)
    half = keys // 2 + 1
    d.extra("sliding_window", (2, 1, half, (3, 1), (1, 2), (half, 1)), used)
    cuts = ((1,), (queries // 2,), (queries // 3, queries - 1), range(3, queries, max(queries // 5, 3)))
    starts = (tuple(sorted({at for at in cut if 0 < at < queries})) for cut in cuts)
    d.extra("sequence_starts", list(filter(None, starts)), used)
    for name, longest in zip(PATTERN[2:], (queries, keys), strict=True):
        lengths(d, name, batch[0] if batch else 0, longest, used)
    if "sinks" in used:
        d.tensor("sinks", (heads,))


def mask(d: Draw, full: tuple[int, ...]) -> None:
    if d.present("attn_mask"):
        forms = (
            full[-2:],
            full,
            (full[0], *[1] * (len(full) - 2), full[-1]),
            (full[0], *[1] * (len(full) - 3), *full[-2:]),
        )
        shape = d.pins.shapes.get("attn_mask") or d.choice("attn_mask shape", forms)
        d.tensor("attn_mask", shape, d.choice("attn_mask kind", ("keep", "penalty")))
