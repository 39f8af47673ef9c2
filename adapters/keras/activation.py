"""Activations in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


@binding("relu", api="keras.ops.nn.relu")
def relu(x: Any) -> Any:
    return keras.ops.nn.relu(x)


@binding("relu6", api="keras.ops.nn.relu6")
def relu6(x: Any) -> Any:
    return keras.ops.nn.relu6(x)


@binding(
    "leaky_relu",
    api="keras.ops.nn.leaky_relu",
    defaults={"negative_slope": 0.2},
    note="keras.layers.LeakyReLU defaults to a slope of 0.3",
)
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    return keras.ops.nn.leaky_relu(x, negative_slope=negative_slope)


@binding(
    "prelu", api="keras.layers.PReLU", note="by default each element of a sample has its own slope, which starts at 0"
)
def prelu(x: Any, weight: Any) -> Any:
    require(x.ndim >= 1, "the input needs a batch axis")
    slopes_shape = (*weight.shape, *[1] * x.ndim)[: x.ndim - 1]
    shared = [axis + 1 for axis in range(x.ndim - 1) if slopes_shape[axis] == 1]
    layer = keras.layers.PReLU(shared_axes=shared, dtype=layer_dtype(x, weight))
    layer.build(x.shape)
    return call_with(layer, [keras.ops.reshape(weight, slopes_shape)], x)


@binding("elu", api="keras.ops.nn.elu")
def elu(x: Any, *, alpha: float) -> Any:
    return keras.ops.nn.elu(x, alpha=alpha)


@binding("celu", api="keras.ops.nn.celu")
def celu(x: Any, *, alpha: float) -> Any:
    return keras.ops.nn.celu(x, alpha=alpha)


@binding("selu", api="keras.ops.nn.selu")
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    require((round(alpha, 8), round(scale, 8)) == (1.67326324, 1.05070099), "its constants are fixed")
    return keras.ops.nn.selu(x)


@binding(
    "gelu",
    api="keras.ops.nn.gelu",
    defaults={"approximate": "tanh"},
    note="keras.activations.gelu defaults to the exact form",
)
def gelu(x: Any, *, approximate: str) -> Any:
    return keras.ops.nn.gelu(x, approximate=approximate == "tanh")


@binding("gelu_tanh", api="keras.ops.nn.gelu")
def gelu_tanh(x: Any) -> Any:
    return keras.ops.nn.gelu(x, approximate=True)


@binding("silu", api="keras.ops.nn.silu")
def silu(x: Any) -> Any:
    return keras.ops.nn.silu(x)


@binding("mish", api="keras.activations.mish")
def mish(x: Any) -> Any:
    return keras.activations.mish(x)


@binding("sigmoid", api="keras.ops.nn.sigmoid")
def sigmoid(x: Any) -> Any:
    return keras.ops.nn.sigmoid(x)


@binding("log_sigmoid", api="keras.ops.nn.log_sigmoid")
def log_sigmoid(x: Any) -> Any:
    return keras.ops.nn.log_sigmoid(x)


@binding("hard_sigmoid", api="keras.ops.nn.hard_sigmoid")
def hard_sigmoid(x: Any) -> Any:
    return keras.ops.nn.hard_sigmoid(x)


@binding("hard_swish", api="keras.ops.nn.hard_swish")
def hard_swish(x: Any) -> Any:
    return keras.ops.nn.hard_swish(x)


@binding("tanh", api="keras.ops.tanh")
def tanh(x: Any) -> Any:
    return keras.ops.tanh(x)


@binding("hard_tanh", api="keras.ops.nn.hard_tanh")
def hard_tanh(x: Any, *, min_val: float, max_val: float) -> Any:
    require((min_val, max_val) == (-1, 1), "the bounds are fixed at ±1")
    return keras.ops.nn.hard_tanh(x)


@binding("softplus", api="keras.ops.nn.softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return keras.ops.nn.softplus(x)


@binding("softsign", api="keras.ops.nn.softsign")
def softsign(x: Any) -> Any:
    return keras.ops.nn.softsign(x)


@binding("squareplus", api="keras.ops.nn.squareplus")
def squareplus(x: Any, *, b: float) -> Any:
    return keras.ops.nn.squareplus(x, b=b)


@binding("sparse_plus", api="keras.ops.nn.sparse_plus")
def sparse_plus(x: Any) -> Any:
    return keras.ops.nn.sparse_plus(x)


@binding("sparse_sigmoid", api="keras.ops.nn.sparse_sigmoid")
def sparse_sigmoid(x: Any) -> Any:
    return keras.ops.nn.sparse_sigmoid(x)


@binding("tanh_shrink", api="keras.ops.nn.tanh_shrink")
def tanh_shrink(x: Any) -> Any:
    return keras.ops.nn.tanh_shrink(x)


@binding("soft_shrink", api="keras.ops.nn.soft_shrink")
def soft_shrink(x: Any, *, lambd: float) -> Any:
    return keras.ops.nn.soft_shrink(x, threshold=lambd)


@binding("hard_shrink", api="keras.ops.nn.hard_shrink")
def hard_shrink(x: Any, *, lambd: float) -> Any:
    return keras.ops.nn.hard_shrink(x, threshold=lambd)


@binding("threshold", api="keras.ops.nn.threshold")
def threshold(x: Any, *, threshold: float, value: float) -> Any:
    return keras.ops.nn.threshold(x, threshold=threshold, default_value=value)


@binding("threshold", api="keras.activations.relu")
def thresholded_relu(x: Any, *, threshold: float, value: float) -> Any:
    require(value == 0, "what is below the threshold becomes 0")
    return keras.activations.relu(x, negative_slope=0.0, max_value=None, threshold=threshold)


@binding("glu", api="keras.ops.nn.glu")
def glu(x: Any, *, dim: int) -> Any:
    return keras.ops.nn.glu(x, axis=dim)


@binding("exponential", api="keras.activations.exponential")
def exponential(x: Any) -> Any:
    return keras.activations.exponential(x)


@binding("leaky_relu", api="keras.activations.relu", defaults={"negative_slope": 0.0})
def sloped_relu(x: Any, *, negative_slope: float) -> Any:
    require(negative_slope >= 0, "the slope is not negative")
    return keras.activations.relu(x, negative_slope=negative_slope)


@binding("hard_tanh", api="keras.activations.relu", defaults={"min_val": 0.0, "max_val": "none"})
def capped_relu(x: Any, *, min_val: float, max_val: float) -> Any:
    require(min_val == 0, "it begins at 0")
    return keras.activations.relu(x, max_value=max_val)
