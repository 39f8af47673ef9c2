"""Linear layers in Keras."""

from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from ..binding import binding, require
from .keras_layers import CACHE_SIZE, one_float_dtype


@lru_cache(CACHE_SIZE)
def dense_layer(features: int, units: int, use_bias: bool, dtype: str) -> Any:
    layer = keras.layers.Dense(units, use_bias=use_bias, kernel_initializer="zeros", dtype=dtype, name="dense")
    layer.build((None, features))
    return layer


@binding("linear", api="keras.layers.Dense")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    require(x.ndim >= 2, "the input needs a batch axis")
    require(one_float_dtype(x, weight, bias), "a layer casts floats to its own dtype")
    layer = dense_layer(weight.shape[1], weight.shape[0], bias is not None, weight.dtype.name)
    kernel = tf.transpose(weight)
    y, _ = layer.stateless_call([kernel] if bias is None else [kernel, bias], [], x)
    return y
