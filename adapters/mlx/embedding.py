"""Embeddings in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require, unbound

unbound("top_k", api="mlx.core.topk", reason="it gives no indices, and its values in no set order")


@binding("embedding", api="mlx.nn.Embedding")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "there is no max_norm")
    layer = nn.Embedding(1, 1)
    layer.weight = weight
    return layer(x)


@binding("gather", api="mlx.core.take", defaults={"dim": "the flattened array"})
def gather(x: Any, index: Any, *, dim: int) -> Any:
    return mx.take(x, index, axis=dim)


@binding("scatter", api="mlx.core.array.at")
def at(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(base is not None and reduce != "mean", "it needs a base, and there is no mean")
    rows = base.at[index]
    return rows.add(x) if reduce == "sum" else rows.maximum(x) if reduce == "max" else rows.minimum(x)
