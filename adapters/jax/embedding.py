"""Embeddings in flax."""

from typing import Any

from flax import nnx

from ..binding import binding, require


@binding("embedding", api="flax.nnx.Embed")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "there is no max_norm")
    layer = nnx.Embed(*weight.shape, param_dtype=weight.dtype, embedding_init=lambda *_: weight, rngs=nnx.Rngs(0))
    return layer(x)
