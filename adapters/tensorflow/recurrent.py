"""Recurrent layers in Keras."""

from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from ..binding import binding, require
from .keras_layers import CACHE_SIZE, one_float_dtype


@lru_cache(CACHE_SIZE)
def lstm_layer(features: int, units: int, use_bias: bool, dtype: str) -> Any:
    layer = keras.layers.LSTM(
        units,
        use_bias=use_bias,
        kernel_initializer="zeros",
        recurrent_initializer="zeros",
        return_sequences=True,
        return_state=True,
        dtype=dtype,
        name="lstm",
    )
    layer.build((None, None, features))
    return layer


@binding("lstm", api="keras.layers.LSTM")
def lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    require(one_float_dtype(x, weight_ih, weight_hh, bias, h0, c0), "a layer casts floats to its own dtype")
    layer = lstm_layer(weight_ih.shape[1], weight_hh.shape[1], bias is not None, weight_ih.dtype.name)
    parameters = [tf.transpose(weight_ih), tf.transpose(weight_hh)]
    if bias is not None:
        parameters.append(bias)
    state = None if h0 is None else [h0, c0]
    (y, h, c), _ = layer.stateless_call(parameters, layer.non_trainable_variables, x, initial_state=state)
    return y, h, c
