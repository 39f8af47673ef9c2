"""Rotary position embeddings in MLX."""

from typing import Any

import mlx.core as mx

from ..binding import binding, require


@binding("rotary_embedding", api="mlx.core.fast.rope", note='"traditional" means interleaved')
def rotary_embedding(
    x: Any, positions: Any, *, base: float, interleaved: bool, rotary_dim: int | None, offset: int, scale: float
) -> Any:
    require(positions is None, "positions count up from an offset")
    require(x.ndim >= 3 and x.shape[-1] > 0, "it needs a batch axis and a pair of features")
    return mx.fast.rope(x, rotary_dim or x.shape[-1], traditional=interleaved, base=base, scale=scale, offset=offset)
