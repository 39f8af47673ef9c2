"""Layers with weights of few bits in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


@binding(
    "ternary_dense",
    api="keras.layers.TernaryDense",
    note="the kernel is (in, out)",
    precision="float32",  # in which it takes the weights' mean size on purpose
)
def ternary_dense(x: Any, weight: Any, bias: Any, *, threshold: float | None, straight_through: bool) -> Any:
    require(x.ndim >= 2 and weight.shape[0] > 0, "it needs a batch axis and a unit")
    require(straight_through, "the gradient always passes straight through")
    layer = keras.layers.TernaryDense(
        weight.shape[0],
        threshold=threshold,
        use_bias=bias is not None,
        kernel_initializer="zeros",
        dtype=layer_dtype(x, weight, bias),
    )
    layer.build(x.shape)
    return call_with(layer, [keras.ops.transpose(weight), bias], x)
