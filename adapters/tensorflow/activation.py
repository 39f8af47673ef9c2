"""Activations in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("relu", api="tf.nn.relu")
def relu(x: Any) -> Any:
    return tf.nn.relu(x)


@binding("leaky_relu", api="tf.nn.leaky_relu", defaults={"negative_slope": 0.2})
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    return tf.nn.leaky_relu(x, alpha=negative_slope)


@binding("elu", api="tf.nn.elu")
def elu(x: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return tf.nn.elu(x)


@binding("selu", api="tf.nn.selu")
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    require((round(alpha, 8), round(scale, 8)) == (1.67326324, 1.05070099), "its constants are fixed")
    return tf.nn.selu(x)


@binding("gelu", api="tf.nn.gelu")
def gelu(x: Any, *, approximate: str) -> Any:
    return tf.nn.gelu(x, approximate=approximate == "tanh")


@binding("gelu_tanh", api="tf.nn.gelu")
def gelu_tanh(x: Any) -> Any:
    return tf.nn.gelu(x, approximate=True)


@binding("silu", api="tf.nn.silu")
def silu(x: Any) -> Any:
    return tf.nn.silu(x, beta=1.0)


@binding("gelu_sigmoid", api="tf.nn.silu", note="it needs beta=1.702")
def gelu_sigmoid(x: Any) -> Any:
    return tf.nn.silu(x, beta=1.702)


@binding("sigmoid", api="tf.nn.sigmoid")
def sigmoid(x: Any) -> Any:
    return tf.nn.sigmoid(x)


@binding("tanh", api="tf.nn.tanh")
def tanh(x: Any) -> Any:
    return tf.nn.tanh(x)


@binding("softplus", api="tf.nn.softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return tf.nn.softplus(x)


@binding("relu6", api="tf.nn.relu6")
def relu6(x: Any) -> Any:
    return tf.nn.relu6(x)


@binding("crelu", api="tf.nn.crelu")
def crelu(x: Any, *, dim: int) -> Any:
    return tf.nn.crelu(x, axis=dim)


@binding("softsign", api="tf.nn.softsign")
def softsign(x: Any) -> Any:
    return tf.nn.softsign(x)


@binding("log_sigmoid", api="tf.math.log_sigmoid", partial=True)
def log_sigmoid(x: Any) -> Any:
    return tf.math.log_sigmoid(x)


@binding("exponential", api="tf.math.exp", partial=True)
def exponential(x: Any) -> Any:
    return tf.math.exp(x)
