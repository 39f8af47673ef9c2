"""Linear layers in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


@binding("linear", api="keras.layers.Dense", note="the kernel is (in, out)")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    require(x.ndim >= 2, "the input needs a batch axis")
    dtype = layer_dtype(x, weight, bias)
    layer = keras.layers.Dense(weight.shape[0], use_bias=bias is not None, kernel_initializer="zeros", dtype=dtype)
    layer.build(x.shape)
    return call_with(layer, [keras.ops.transpose(weight), bias], x)
