"""Regression losses in Keras. It takes the target first, and averages over the last axis."""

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
