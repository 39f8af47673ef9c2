"""Calls of jax.nn's functions, and of flax's pools and attention."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from ....windows import pool_padding
from ..libraries import LINEN
from .spelling import Arguments, Reader, SpeltCall, batched, channels_first

# jax's name: the op, and the options that have one name in both
_ACTIVATIONS = {
    **{name: (name,) for name in ("selu", "silu", "softplus", "hard_sigmoid", "mish", "log_sigmoid", "hard_tanh")},
    **{name: (name,) for name in ("hard_swish", "sparse_plus", "sparse_sigmoid")},
    "soft_sign": ("softsign",),
    "leaky_relu": ("leaky_relu", "negative_slope"),
    "elu": ("elu", "alpha"),
    "celu": ("celu", "alpha"),
    "squareplus": ("squareplus", "b"),
}


def readers() -> Iterator[tuple[Any, Reader]]:
    for name, (op, *options) in _ACTIVATIONS.items():
        yield getattr(jax.nn, name), partial(_activation, op, name, options)
    for name in ("softmax", "log_softmax", "glu"):
        yield getattr(jax.nn, name), partial(_along_axis, name)
    yield jax.nn.gelu, _gelu
    yield jax.custom_jvp.__call__, _with_a_rule
    yield jax.nn.dot_product_attention, _attention_in_jax
    if linen := sys.modules.get(LINEN):  # nnx has the same pools
        yield linen.max_pool, partial(_pool, "max_pool")
        yield linen.avg_pool, partial(_pool, "avg_pool")
        yield linen.dot_product_attention, _attention_in_linen


def _activation(op: str, name: str, options: list[str], a: Arguments) -> SpeltCall:
    return SpeltCall(op, f"jax.nn.{name}", {"x": a["x"]}, options={option: a[option] for option in options})


def _gelu(a: Arguments) -> SpeltCall:
    return SpeltCall("gelu_tanh" if a["approximate"] else "gelu", "jax.nn.gelu", {"x": a["x"]})


def _with_a_rule(a: Arguments) -> SpeltCall | None:
    name = next((name for name in ("relu", "relu6") if a["self"] is getattr(jax.nn, name)), None)
    return SpeltCall(name, f"jax.nn.{name}", {"x": [*a["args"], *a["kwargs"].values()][0]}) if name else None


def _along_axis(name: str, a: Arguments) -> SpeltCall | None:
    if not isinstance(a["axis"], int) or a.get("where") is not None:
        return None
    return SpeltCall(name, f"jax.nn.{name}", {"x": a["x"]}, options={"dim": a["axis"] % a["x"].ndim - a["x"].ndim})


def _pool(name: str, a: Arguments) -> SpeltCall | None:
    x, window, pads = a["inputs"], tuple(a["window_shape"]), a["padding"]
    rank, strides = len(window), tuple(a["strides"] or [1] * len(window))
    lengths = x.shape[-rank - 1 : -1]
    pads = jax.lax.padtype_to_pads(lengths, window, strides, pads) if isinstance(pads, str) else pads
    padding, counted = tuple(int(low) for low, _ in pads), name == "avg_pool" and a["count_include_pad"]
    if rank > 3 or not all(0 <= 2 * low <= size for low, size in zip(padding, window, strict=True)):
        return None
    for ceil_mode in (False,) if counted else (False, True):  # whose overhang is never counted
        if list(map(tuple, pool_padding(lengths, window, strides, padding, ceil_mode))) == list(map(tuple, pads)):
            options = {"kernel_size": window, "stride": strides, "padding": padding, "ceil_mode": ceil_mode}
            options |= {"count_include_pad": bool(counted)} if name == "avg_pool" else {}
            return SpeltCall(f"{name}{rank}d", f"flax.nnx.{name}", {"x": x}, {}, options, channels_first(rank))
    return None


def _attention_in_jax(a: Arguments) -> SpeltCall | None:
    others = ("query_seq_lengths", "key_value_seq_lengths", "local_window_size")
    if any(a[name] is not None for name in others) or a.get("return_residual"):
        return None
    return _attention("jax.nn.dot_product_attention", a, {"is_causal": bool(a["is_causal"]), "scale": a["scale"]})


def _attention_in_linen(a: Arguments) -> SpeltCall | None:
    others = ("module", "einsum_dot_general", "qk_attn_weights_einsum", "attn_weights_value_einsum")
    drops = a["dropout_rate"] and not a["deterministic"]
    if drops or any(a.get(name) is not None for name in others) or not is_exact(a["precision"]):
        return None
    return _attention("flax.linen.dot_product_attention", a, {})


def _attention(api: str, a: Arguments, options: Mapping[str, Any]) -> SpeltCall | None:
    rows, mask = {name: a[name] for name in ("query", "key", "value")}, a["bias"] if a["mask"] is None else a["mask"]
    if a["mask"] is not None and a["bias"] is not None:
        return None
    if mask is not None and math.prod(mask.shape[:-3]) > 1 and mask.shape[:-3] != a["query"].shape[:-3]:
        return None
    if mask is not None and (mask.dtype == bool) != (
        a["bias"] is None
    ):  # linen takes 0 and 1 as floats, and the op would add those
        return None
    return SpeltCall(
        "scaled_dot_product_attention",
        api,
        rows,
        {"attn_mask": mask},
        {**options, "enable_gqa": a["query"].shape[-2] != a["key"].shape[-2]},
        lambda x: batched(3)(x).swapaxes(1, 2),
        lambda x: batched(3)(x.reshape((1,) * (3 - x.ndim) + x.shape)),
        holds=None if mask is None else partial(_sees_a_key, options.get("is_causal", False)),
    )


def _sees_a_key(causal: bool, tensors: Mapping[str, Any]) -> bool:
    """A query that sees none has no answer, and jax's differs from ours."""
    mask, query, key = tensors["attn_mask"], tensors["query"], tensors["key"]
    seen = mask if mask.dtype == bool else mask > -1e4
    seen = seen & np.tri(query.shape[2], key.shape[2], dtype=bool) if causal else seen
    return len(mask) in (1, len(query)) and bool(seen.any(-1).all())


def is_exact(precision: Any) -> bool:
    """Whether a product's `precision` leaves its operands as they are."""
    return not isinstance(precision, jax.lax.DotAlgorithm | jax.lax.DotAlgorithmPreset)
