"""Rotary position embeddings as ONNX nodes."""

import math
from typing import Any

from ..binding import binding, require
from .graph import constant, node, reshaped


def turned(kind: str, x: Any, cos: Any, sin: Any, **attributes: Any) -> Any:
    """The tables get a row for each position of each example, which the node looks up."""
    require(all(length == 1 for length in cos.shape[1:-2]), "all heads turn by the same angles")
    batch, positions, pairs = x.shape[0] if x.ndim > 2 else 1, x.shape[-2], cos.shape[-1]
    examples = math.prod(cos.shape[:-2])
    heads = reshaped(x, (batch, math.prod(x.shape[1:-2]), positions, x.shape[-1]))
    tables = [reshaped(table, (examples * positions, pairs)) for table in (cos, sin)]
    rows = reshaped(node("Range", constant(x, 0, "int64"), examples * positions, 1), (examples, positions))
    ids = node("Expand", rows, (batch, positions))
    y = node(kind, heads, *([ids, *tables] if "." in kind else [*tables, ids]), **attributes)
    return y if x.ndim == 4 else reshaped(y, x.shape)


@binding("apply_rotary", api="ai.onnx.RotaryEmbedding")
def apply_rotary(x: Any, cos: Any, sin: Any, *, interleaved: bool, rotary_dim: int | None) -> Any:
    return turned("RotaryEmbedding", x, cos, sin, interleaved=interleaved, rotary_embedding_dim=rotary_dim, opset=23)


@binding("apply_rotary", api="com.microsoft.RotaryEmbedding")
def fused_rotary(x: Any, cos: Any, sin: Any, *, interleaved: bool, rotary_dim: int | None) -> Any:
    part = {"rotary_embedding_dim": rotary_dim, "num_heads": math.prod(x.shape[1:-2])} if rotary_dim else {}
    return turned("com.microsoft.RotaryEmbedding", x, cos, sin, interleaved=interleaved, **part)
