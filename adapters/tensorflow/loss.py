"""Losses in TensorFlow and Keras. Keras takes the target first, and averages over the last axis."""

from typing import Any

import keras
import tensorflow as tf

from ..binding import binding, require


@binding("mse_loss", api="keras.losses.mean_squared_error")
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    shape = (*x.shape, 1) if reduction == "none" else (-1,)
    return keras.losses.mean_squared_error(tf.reshape(target, shape), tf.reshape(x, shape))


@binding("huber_loss", api="keras.losses.huber")
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    shape = (*x.shape, 1) if reduction == "none" else (-1,)
    return keras.losses.huber(tf.reshape(target, shape), tf.reshape(x, shape), delta=delta)


@binding("sparse_softmax_cross_entropy", api="tf.nn.sparse_softmax_cross_entropy_with_logits")
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(ignore_index == -100 and label_smoothing == 0, "there is no ignore_index or label_smoothing")
    logits = tf.transpose(x, (0, *range(2, x.ndim), 1)) if x.ndim > 2 else x
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=target, logits=logits)
