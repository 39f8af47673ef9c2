"""Softmaxes in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("softmax", api="tf.nn.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return tf.nn.softmax(x, axis=dim)


@binding("log_softmax", api="tf.nn.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return tf.nn.log_softmax(x, axis=dim)


@binding("logsumexp", api="tf.math.reduce_logsumexp", defaults={"dim": None})
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    require(weight is None and mask is None, "there is no weight or mask")
    return tf.math.reduce_logsumexp(x, axis=dim, keepdims=keepdim)
