"""Embeddings in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


@binding("embedding", api="keras.layers.Embedding")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "there is no max_norm")
    require(weight.shape[1] > 0, "output_dim must be at least 1")
    layer = keras.layers.Embedding(*weight.shape, embeddings_initializer="zeros", dtype=layer_dtype(weight))
    layer.build()
    return call_with(layer, [weight], x)


@binding("one_hot", api="keras.ops.nn.one_hot", defaults={"validate": False})
def one_hot(x: Any, *, num_classes: int, dim: int, validate: bool) -> Any:
    require(num_classes != -1, "the number of classes is not inferred")
    return keras.ops.nn.one_hot(x, num_classes, axis=dim)


@binding("multi_hot", api="keras.ops.nn.multi_hot", defaults={"validate": False})
def multi_hot(x: Any, *, num_classes: int, validate: bool) -> Any:
    require(num_classes != -1, "the number of classes is not inferred")
    return keras.ops.nn.multi_hot(x, num_classes)


@binding("gather", api="keras.ops.take", defaults={"dim": "the flattened array"})
def gather(x: Any, index: Any, *, dim: int) -> Any:
    return keras.ops.take(x, index, axis=dim)


@binding("scatter", api="keras.ops.segment_sum")
def segment_sum(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum" and base is None, "it takes the sum, with no base")
    return keras.ops.segment_sum(x, index, num_segments=size)


@binding("scatter", api="keras.ops.segment_max")
def segment_max(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "max" and base is None, "it takes the max, with no base")
    return keras.ops.segment_max(x, index, num_segments=size)


@binding("scatter", api="keras.ops.segment_min")
def segment_min(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "min" and base is None, "it takes the min, with no base")
    return keras.ops.segment_min(x, index, num_segments=size)


@binding("scatter", api="keras.ops.scatter_update", defaults={"reduce": "the last term"})
def scatter_update(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(base is not None and reduce != "mean", "it needs a base, and there is no mean")
    return keras.ops.scatter_update(base, index[:, None], x, reduction="add" if reduce == "sum" else reduce)


@binding("top_k", api="keras.ops.top_k")
def top_k(x: Any, *, k: int, dim: int, largest: bool) -> Any:
    require(largest, "it takes only the largest")
    y, indices = keras.ops.top_k(keras.ops.moveaxis(x, dim, -1), k, sorted=True)
    return keras.ops.moveaxis(y, -1, dim), keras.ops.moveaxis(indices, -1, dim)
