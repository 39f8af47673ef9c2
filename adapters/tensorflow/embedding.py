"""Embeddings in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("embedding", api="tf.nn.embedding_lookup")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "its max_norm is another op: the gradient flows through the clipping")
    return tf.nn.embedding_lookup(weight, x)


def bags_of(values: Any, offsets: Any, closed: bool) -> Any:
    if offsets is None:
        return tf.RaggedTensor.from_tensor(values)
    return (tf.RaggedTensor.from_row_splits if closed else tf.RaggedTensor.from_row_starts)(values, offsets)


@binding("embedding_bag", api="tf.nn.embedding_lookup_sparse")
def embedding_bag(
    x: Any,
    weight: Any,
    offsets: Any,
    per_sample_weights: Any,
    *,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "its max_norm is another op: the gradient flows through the clipping")
    require(mode != "max", "there is no max")
    ids = bags_of(x, offsets, include_last_offset)
    weights = None if per_sample_weights is None else bags_of(per_sample_weights, offsets, include_last_offset)
    require(offsets is None or tf.executing_eagerly(), "no bag may be empty, which a trace cannot tell")
    require(x.shape[-1] > 0 if offsets is None else bool(tf.reduce_all(ids.row_lengths() > 0)), "no bag may be empty")
    return tf.nn.embedding_lookup_sparse(weight, ids, weights, combiner=mode)


@binding(
    "embedding_bag",
    api="tf.nn.safe_embedding_lookup_sparse",
    note="negative indices are dropped, as are weights that are not positive, unless it sums",
)
def safe_embedding_bag(
    x: Any,
    weight: Any,
    offsets: Any,
    per_sample_weights: Any,
    *,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    require(padding_idx is None and not scale_grad_by_freq, "there is no padding_idx or scale_grad_by_freq")
    require(max_norm is None, "its max_norm is another op: the gradient flows through the clipping")
    require(mode != "max", "there is no max")
    ids = bags_of(x, offsets, include_last_offset)
    weights = None if per_sample_weights is None else bags_of(per_sample_weights, offsets, include_last_offset)
    return tf.nn.safe_embedding_lookup_sparse(weight, ids, weights, combiner=mode)


@binding("one_hot", api="tf.one_hot", defaults={"validate": False}, partial=True)
def one_hot(x: Any, *, num_classes: int, dim: int, validate: bool) -> Any:
    require(num_classes != -1, "the number of classes is not inferred")
    return tf.one_hot(x, num_classes, axis=-1 if dim == -1 else dim % (x.ndim + 1))


@binding("gather", api="tf.gather")
def gather(x: Any, index: Any, *, dim: int) -> Any:
    return tf.gather(x, index, axis=dim)


@binding("scatter", api="tf.scatter_nd")
def scatter_nd(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum" and base is None, "it takes the sum, with no base")
    return tf.scatter_nd(index[:, None], x, shape=(size, *x.shape[1:]))


@binding("scatter", api="tf.math.unsorted_segment_sum")
def unsorted_segment_sum(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum" and base is None, "it takes the sum, with no base")
    return tf.math.unsorted_segment_sum(x, index, num_segments=size)


@binding("scatter", api="tf.math.unsorted_segment_mean")
def unsorted_segment_mean(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "mean" and base is None, "it takes the mean, with no base")
    return tf.math.unsorted_segment_mean(x, index, num_segments=size)


@binding("scatter", api="tf.math.unsorted_segment_max", note="a row with no terms is the lowest finite number")
def unsorted_segment_max(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "max" and base is None, "it takes the max, with no base")
    return tf.math.unsorted_segment_max(x, index, num_segments=size)


@binding("scatter", api="tf.math.unsorted_segment_min", note="a row with no terms is the largest finite number")
def unsorted_segment_min(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "min" and base is None, "it takes the min, with no base")
    return tf.math.unsorted_segment_min(x, index, num_segments=size)


@binding("scatter", api="tf.tensor_scatter_nd_add")
def tensor_scatter_nd_add(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum" and base is not None, "it takes the sum, with a base")
    return tf.tensor_scatter_nd_add(base, index[:, None], x)


@binding("scatter", api="tf.tensor_scatter_nd_max")
def tensor_scatter_nd_max(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "max" and base is not None, "it takes the max, with a base")
    return tf.tensor_scatter_nd_max(base, index[:, None], x)


@binding("scatter", api="tf.tensor_scatter_nd_min")
def tensor_scatter_nd_min(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "min" and base is not None, "it takes the min, with a base")
    return tf.tensor_scatter_nd_min(base, index[:, None], x)


@binding("top_k", api="tf.nn.top_k")
def top_k(x: Any, *, k: int, dim: int, largest: bool) -> Any:
    require(largest, "it takes only the largest")
    axis, last = dim % x.ndim, x.ndim - 1
    swap = tuple(last if i == axis else axis if i == last else i for i in range(x.ndim))
    y, indices = tf.nn.top_k(tf.transpose(x, swap), k=k, sorted=True)
    return tf.transpose(y, swap), tf.transpose(indices, swap)
