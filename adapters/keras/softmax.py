"""Softmaxes in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import layer_dtype


@binding("softmax", api="keras.ops.nn.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return keras.ops.nn.softmax(x, axis=dim)


@binding("softmax", api="keras.layers.Softmax")
def softmax_layer(x: Any, where: Any, *, dim: int) -> Any:
    return keras.layers.Softmax(axis=dim, dtype=layer_dtype(x))(x, mask=where)


@binding("log_softmax", api="keras.ops.nn.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return keras.ops.nn.log_softmax(x, axis=dim)


@binding("sparsemax", api="keras.ops.nn.sparsemax")
def sparsemax(x: Any, *, dim: int) -> Any:
    return keras.ops.nn.sparsemax(x, axis=dim)


@binding("logsumexp", api="keras.ops.logsumexp", defaults={"dim": None})
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    require(weight is None and mask is None, "there is no weight or mask")
    return keras.ops.logsumexp(x, axis=dim, keepdims=keepdim)
