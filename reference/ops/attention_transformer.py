"""Transformer layers: a few sublayers, each with a residual connection and a layer norm.

They have so many tensors that these go by name. The pullback of a sublayer gives (dx, the other gradients by name).
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import DEFINITIONS, Function, Result, op, require, require_shape

from .activation import gelu
from .attention import scaled_dot_product_attention
from .attention_heads import attend_by_heads
from .linear import linear
from .normalization import layer_norm
from .recurrent_steps import rectify

Arguments: TypeAlias = Mapping[str, Any]
Gradients: TypeAlias = tuple[Array, dict[str, Array]]


@dataclass(frozen=True)
class Parts:
    """The formulas that a standard algorithm may replace."""

    attention: Function = scaled_dot_product_attention
    layer_norm: Function = layer_norm
    gelu: Function = gelu


def _attention(parts: Parts, given: Arguments, prefix: str, x: Array) -> Result:
    """x attends to itself or, with the prefix "memory_", to the memory."""
    xp, source, width = namespace(x), given["memory"] if prefix else x, x.shape[2]
    packed, out = f"{prefix}in_proj_weight", f"{prefix}out_proj_weight"
    require_shape(packed, given[packed], (3 * width, width))
    require_shape(out, given[out], (width, width))
    names = ("in_proj_bias", "out_proj_bias", "attn_mask", "key_mask")
    q, k, v = xp.split(given[packed], 3)
    weights = (q, k, v, given[out])
    others = {name: given[prefix + name] for name in (*names, "is_causal")}
    y, attention_back = attend_by_heads(parts.attention, x, source, source, *weights, given["num_heads"], **others)

    def pullback(dy: Array) -> Gradients:
        dx, dkey, dvalue, dq, dk, dv, dout, *dothers, _ = attention_back(dy)
        gradients = {prefix + name: gradient for name, gradient in zip(names, dothers, strict=True)}
        gradients |= {packed: xp.concatenate([dq, dk, dv]), out: dout}
        return (dx, gradients | {"memory": dkey + dvalue}) if prefix else (dx + dkey + dvalue, gradients)

    return y, pullback


def _named(layer: Function, given: Arguments, name: str, x: Array) -> Result:
    """A layer that takes the weight and bias of this name."""
    names = (f"{name}_weight", f"{name}_bias")
    y, layer_back = layer(x=x, weight=given[names[0]], bias=given[names[1]])

    def pullback(dy: Array) -> Gradients:
        dx, *dparameters = layer_back(dy)
        return dx, dict(zip(names, dparameters, strict=True))

    return y, pullback


def _feed_forward(parts: Parts, given: Arguments, x: Array) -> Result:
    activation = given["activation"]
    require(activation in ("relu", "gelu"), f"activation must be 'relu' or 'gelu', not {activation!r}")
    require_shape("linear2_weight", given["linear2_weight"], given["linear1_weight"].shape[::-1])
    wide, wide_back = _named(linear, given, "linear1", x)
    active, active_back = rectify(wide) if activation == "relu" else parts.gelu(wide, approximate="none")
    y, narrow_back = _named(linear, given, "linear2", active)

    def pullback(dy: Array) -> Gradients:
        dactive, second = narrow_back(dy)
        dx, first = wide_back(*active_back(dactive))
        return dx, first | second

    return y, pullback


def _pre_norm(sublayer: Function, norm: Function, x: Array) -> Result:
    """x + sublayer(norm(x))."""
    normed, norm_back = norm(x)
    change, sublayer_back = sublayer(normed)

    def pullback(dy: Array) -> Gradients:
        dnormed, of_sublayer = sublayer_back(dy)
        dx, of_norm = norm_back(dnormed)
        return dy + dx, of_sublayer | of_norm

    return x + change, pullback


def _post_norm(sublayer: Function, norm: Function, x: Array) -> Result:
    """norm(x + sublayer(x))."""
    change, sublayer_back = sublayer(x)
    y, norm_back = norm(x + change)

    def pullback(dy: Array) -> Gradients:
        dsum, of_norm = norm_back(dy)
        dx, of_sublayer = sublayer_back(dsum)
        return dsum + dx, of_sublayer | of_norm

    return y, pullback


def transformer_layer(parts: Parts, name: str, x: Array, **given: Any) -> Result:
    """The op of this name, which is a decoder layer if it is given a memory."""
    require(x.ndim == 3, f"x must be (batch, positions, features), not {x.shape}")
    prefixes = ("", "memory_") if "memory" in given else ("",)
    sublayers = [functools.partial(_attention, parts, given, prefix) for prefix in prefixes]
    sublayers.append(functools.partial(_feed_forward, parts, given))
    norm = functools.partial(parts.layer_norm, normalized_shape=None, eps=given["eps"])
    residual = _pre_norm if given["norm_first"] else _post_norm
    pullbacks = []
    for number, sublayer in enumerate(sublayers, start=1):
        x, residual_back = residual(sublayer, functools.partial(_named, norm, given, f"norm{number}"), x)
        pullbacks.append(residual_back)

    def pullback(dy: Array) -> tuple[Array, ...]:
        gradients = {"x": dy}
        for residual_back in reversed(pullbacks):
            gradients["x"], more = residual_back(gradients["x"])
            gradients |= more
        return tuple(gradients[tensor] for tensor in DEFINITIONS[name].tensors)

    return x, pullback


@op
def transformer_encoder_layer(
    x: Array,
    in_proj_weight: Array,
    out_proj_weight: Array,
    linear1_weight: Array,
    linear2_weight: Array,
    num_heads: int,
    in_proj_bias: Array | None = None,
    out_proj_bias: Array | None = None,
    linear1_bias: Array | None = None,
    linear2_bias: Array | None = None,
    norm1_weight: Array | None = None,
    norm1_bias: Array | None = None,
    norm2_weight: Array | None = None,
    norm2_bias: Array | None = None,
    attn_mask: Array | None = None,
    key_mask: Array | None = None,
    activation: str = "relu",
    eps: float = 1e-5,
    norm_first: bool = False,
    is_causal: bool = False,
) -> Result:
    """Two sublayers f on x, (batch, positions, features), each as norm(x + f(x)) or, if `norm_first`, x + f(norm(x)).

    The first is `multi_head_attention` of x to itself, with the three input weights stacked in in_proj_weight. The
    second is linear2(activation(linear1(x))), with "gelu" or "relu", whose slope at 0 is taken as 0.
    """
    return transformer_layer(Parts(), "transformer_encoder_layer", **locals())


@op
def transformer_decoder_layer(
    x: Array,
    memory: Array,
    in_proj_weight: Array,
    out_proj_weight: Array,
    memory_in_proj_weight: Array,
    memory_out_proj_weight: Array,
    linear1_weight: Array,
    linear2_weight: Array,
    num_heads: int,
    in_proj_bias: Array | None = None,
    out_proj_bias: Array | None = None,
    memory_in_proj_bias: Array | None = None,
    memory_out_proj_bias: Array | None = None,
    linear1_bias: Array | None = None,
    linear2_bias: Array | None = None,
    norm1_weight: Array | None = None,
    norm1_bias: Array | None = None,
    norm2_weight: Array | None = None,
    norm2_bias: Array | None = None,
    norm3_weight: Array | None = None,
    norm3_bias: Array | None = None,
    attn_mask: Array | None = None,
    key_mask: Array | None = None,
    memory_attn_mask: Array | None = None,
    memory_key_mask: Array | None = None,
    activation: str = "relu",
    eps: float = 1e-5,
    norm_first: bool = False,
    is_causal: bool = False,
    memory_is_causal: bool = False,
) -> Result:
    """`transformer_encoder_layer` with a third sublayer between the two, in which x attends to the memory.

    That sublayer's arguments begin with "memory_". The memory is as wide as x, and is not normalised.
    """
    return transformer_layer(Parts(), "transformer_decoder_layer", **locals())
