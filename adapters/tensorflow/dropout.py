"""Dropout in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("dropout", api="tf.nn.dropout")
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(training, "there is no evaluation mode")
    require(p < 1, "the rate must be below 1")
    require(tf.__internal__.get_enclosing_xla_context() is None, "XLA ignores the seeds of stateful random ops")
    tf.random.set_seed(seed)
    return tf.nn.dropout(x, rate=p)


@binding("dropout", api="tf.nn.experimental.stateless_dropout")
def stateless_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(training, "there is no evaluation mode")
    require(p < 1, "the rate must be below 1")
    return tf.nn.experimental.stateless_dropout(x, rate=p, seed=[seed, 0])
