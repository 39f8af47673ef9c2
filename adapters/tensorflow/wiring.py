"""Residuals, gates, scalars and transposes in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("add", api="tf.math.add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return tf.math.add(x, other)


@binding("multiply", api="tf.math.multiply")
def multiply(x: Any, other: Any) -> Any:
    return tf.math.multiply(x, other)


@binding("rescale", api="tf.math.multiply", note="a division is tf.math.divide")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    return tf.math.divide(x, factor) if divide else tf.math.multiply(x, factor)


@binding("transpose", api="tf.transpose")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    swapped = {dim0 % x.ndim: dim1 % x.ndim, dim1 % x.ndim: dim0 % x.ndim}
    return tf.transpose(x, [swapped.get(axis, axis) for axis in range(x.ndim)])
