"""The gates of a transformer's feed-forward layer."""

from __future__ import annotations

from typing import Any

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Function, Result, op, require_shape

from .activation import gelu, silu


def gate_with(activation: Function, x: Array, up: Array, **options: Any) -> Result:
    require_shape("up", up, x.shape)
    gate, pullback = activation(x, **options)
    return gate * up, lambda dy: (*pullback(dy * up), dy * gate)


@op
def swiglu(x: Array, up: Array) -> Result:
    """silu(x) · up, where x is the gate's projection."""
    return gate_with(silu, x, up)


@op
def geglu(x: Array, up: Array, approximate: str = "none") -> Result:
    """gelu(x) · up, where x is the gate's projection. With `approximate="tanh"` it has gelu's tanh form."""
    return gate_with(gelu, x, up, approximate=approximate)
