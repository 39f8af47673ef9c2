"""Embeddings in jax and flax."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


@binding("embedding", api="flax.nnx.Embed")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "there is no max_norm")
    layer = nnx.Embed(
        *weight.shape,
        dtype=compute_dtype(),
        param_dtype=weight.dtype,
        embedding_init=lambda *_: weight,
        rngs=nnx.Rngs(0),
    )
    return layer(x)


@binding("one_hot", api="jax.nn.one_hot", defaults={"validate": False})
def one_hot(x: Any, *, num_classes: int, dim: int, validate: bool) -> Any:
    require(num_classes != -1, "the number of classes is not inferred")
    return jax.nn.one_hot(x, num_classes, axis=dim)


@binding(
    "gather", api="jax.numpy.take", defaults={"dim": "the flattened array"}, note="an index out of range gives NaN"
)
def gather(x: Any, index: Any, *, dim: int) -> Any:
    return jnp.take(x, index, axis=dim)


@binding("scatter", api="jax.ops.segment_sum")
def segment_sum(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum" and base is None, "it takes the sum, with no base")
    return jax.ops.segment_sum(x, index, num_segments=size)


@binding("scatter", api="jax.ops.segment_max", note="a row with no terms is -inf")
def segment_max(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "max" and base is None, "it takes the max, with no base")
    return jax.ops.segment_max(x, index, num_segments=size)


@binding("scatter", api="jax.ops.segment_min", note="a row with no terms is inf")
def segment_min(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "min" and base is None, "it takes the min, with no base")
    return jax.ops.segment_min(x, index, num_segments=size)


@binding("scatter", api="jax.Array.at")
def at(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(base is not None and reduce != "mean", "it needs a base, and there is no mean")
    rows = base.at[index]
    return rows.add(x) if reduce == "sum" else rows.max(x) if reduce == "max" else rows.min(x)


@binding("top_k", api="jax.lax.top_k")
def top_k(x: Any, *, k: int, dim: int, largest: bool) -> Any:
    require(largest, "it takes only the largest")
    y, indices = jax.lax.top_k(x, k) if dim == -1 else jax.lax.top_k(x, k, axis=dim)  # older releases have no axis
    return y, indices
