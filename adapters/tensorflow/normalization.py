"""Normalization in TensorFlow and Keras."""

from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from ..binding import binding, require
from .keras_layers import CACHE_SIZE, one_float_dtype


@binding("batch_norm", api="tf.nn.batch_normalization")
def batch_norm_in_evaluation(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Any:
    require(not training, "it only applies the statistics that it is given")
    shape = (x.shape[1],) + (1,) * (x.ndim - 2)
    y = tf.nn.batch_normalization(
        x,
        mean=tf.reshape(running_mean, shape),
        variance=tf.reshape(running_var, shape),
        offset=None if bias is None else tf.reshape(bias, shape),
        scale=None if weight is None else tf.reshape(weight, shape),
        variance_epsilon=eps,
    )
    return y, running_mean, running_var


@lru_cache(CACHE_SIZE)
def batch_norm_layer(
    rank: int, channels: int, scale: bool, center: bool, momentum: float, eps: float, dtype: str
) -> Any:
    layer = keras.layers.BatchNormalization(
        axis=1, momentum=momentum, epsilon=eps, scale=scale, center=center, dtype=dtype, name="batch_norm"
    )
    layer.build((None, channels) + (None,) * (rank - 2))
    return layer


@binding("batch_norm", api="keras.layers.BatchNormalization")
def batch_norm_in_training(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Any:
    require(training, "evaluation goes through tf.nn.batch_normalization")
    require(not unbiased, "the running variance is always biased")
    require(one_float_dtype(x, running_mean, running_var, weight, bias), "a layer casts floats to its own dtype")
    decay = 1 - momentum  # Keras weights the old value
    layer = batch_norm_layer(
        x.ndim, x.shape[1], weight is not None, bias is not None, decay, eps, running_mean.dtype.name
    )
    parameters = [p for p in (weight, bias) if p is not None]
    y, (mean, var) = layer.stateless_call(parameters, [running_mean, running_var], x, training=True)
    return y, mean, var


@binding("layer_norm", api="keras.ops.nn.layer_normalization")
def layer_norm(x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    axes = list(range(-len(normalized_shape), 0)) if normalized_shape else -1
    return keras.ops.nn.layer_normalization(x, gamma=weight, beta=bias, axis=axes, epsilon=eps)


@binding("rms_norm", api="keras.ops.nn.rms_normalization")
def rms_norm(x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    axes = list(range(-len(normalized_shape), 0)) if normalized_shape else -1
    return keras.ops.nn.rms_normalization(x, scale=weight, axis=axes, epsilon=eps)
