"""Activations in jax."""

from typing import Any

import jax

from ..binding import binding, require


@binding("relu", api="jax.nn.relu")
def relu(x: Any) -> Any:
    return jax.nn.relu(x)


@binding("leaky_relu", api="jax.nn.leaky_relu")
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    return jax.nn.leaky_relu(x, negative_slope=negative_slope)


@binding("elu", api="jax.nn.elu")
def elu(x: Any, *, alpha: float) -> Any:
    return jax.nn.elu(x, alpha=alpha)


@binding("selu", api="jax.nn.selu")
def selu(x: Any) -> Any:
    return jax.nn.selu(x)


@binding("gelu", api="jax.nn.gelu")
def gelu(x: Any, *, approximate: str) -> Any:
    return jax.nn.gelu(x, approximate=approximate == "tanh")


@binding("gelu_tanh", api="jax.nn.gelu")
def gelu_tanh(x: Any) -> Any:
    return jax.nn.gelu(x, approximate=True)


@binding("silu", api="jax.nn.silu")
def silu(x: Any) -> Any:
    return jax.nn.silu(x)


@binding("sigmoid", api="jax.nn.sigmoid")
def sigmoid(x: Any) -> Any:
    return jax.nn.sigmoid(x)


@binding("hard_sigmoid", api="jax.nn.hard_sigmoid")
def hard_sigmoid(x: Any) -> Any:
    return jax.nn.hard_sigmoid(x)


@binding("tanh", api="jax.nn.tanh")
def tanh(x: Any) -> Any:
    return jax.nn.tanh(x)


@binding("softplus", api="jax.nn.softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return jax.nn.softplus(x)
