"""Softmaxes in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding


@binding("softmax", api="tf.nn.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return tf.nn.softmax(x, axis=dim)


@binding("log_softmax", api="tf.nn.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return tf.nn.log_softmax(x, axis=dim)
