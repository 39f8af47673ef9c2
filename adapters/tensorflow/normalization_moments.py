"""Means and variances in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("moments", api="tf.nn.moments", partial=True)
def moments(x: Any, *, dim: int | tuple[int, ...] | None, correction: int, keepdim: bool) -> Any:
    require(correction == 0, "the variance is always biased")
    axes = list(range(x.ndim)) if dim is None else [dim] if isinstance(dim, int) else list(dim)
    mean, variance = tf.nn.moments(x, axes=axes, keepdims=keepdim)
    return mean, variance


@binding("weighted_moments", api="tf.nn.weighted_moments")
def weighted_moments(x: Any, weight: Any, *, dim: int | tuple[int, ...] | None, keepdim: bool) -> Any:
    axes = list(range(x.ndim)) if dim is None else [dim] if isinstance(dim, int) else list(dim)
    mean, variance = tf.nn.weighted_moments(x, axes=axes, frequency_weights=weight, keepdims=keepdim)
    return mean, variance
