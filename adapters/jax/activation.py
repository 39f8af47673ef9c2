"""Activations in jax."""

import math
from typing import Any

import jax
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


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
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    require((round(alpha, 8), round(scale, 8)) == (1.67326324, 1.05070099), "its constants are fixed")
    return jax.nn.selu(x)


@binding("gelu", api="jax.nn.gelu", defaults={"approximate": "tanh"})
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


@binding("relu6", api="jax.nn.relu6")
def relu6(x: Any) -> Any:
    return jax.nn.relu6(x)


@binding("prelu", api="flax.nnx.PReLU", note="one slope for all channels, which starts at 0.01")
def prelu(x: Any, weight: Any) -> Any:
    require(math.prod(weight.shape) == 1, "there is only one slope")
    return nnx.PReLU(weight.reshape(()), dtype=compute_dtype(), param_dtype=weight.dtype)(x)


@binding("celu", api="jax.nn.celu")
def celu(x: Any, *, alpha: float) -> Any:
    return jax.nn.celu(x, alpha=alpha)


@binding("mish", api="jax.nn.mish")
def mish(x: Any) -> Any:
    return jax.nn.mish(x)


@binding("log_sigmoid", api="jax.nn.log_sigmoid")
def log_sigmoid(x: Any) -> Any:
    return jax.nn.log_sigmoid(x)


@binding("hard_swish", api="jax.nn.hard_swish")
def hard_swish(x: Any) -> Any:
    return jax.nn.hard_swish(x)


@binding("hard_tanh", api="jax.nn.hard_tanh")
def hard_tanh(x: Any, *, min_val: float, max_val: float) -> Any:
    require((min_val, max_val) == (-1, 1), "the bounds are fixed at ±1")
    return jax.nn.hard_tanh(x)


@binding("softsign", api="jax.nn.soft_sign")
def softsign(x: Any) -> Any:
    return jax.nn.soft_sign(x)


@binding("squareplus", api="jax.nn.squareplus")
def squareplus(x: Any, *, b: float) -> Any:
    return jax.nn.squareplus(x, b=b)


@binding("sparse_plus", api="jax.nn.sparse_plus")
def sparse_plus(x: Any) -> Any:
    return jax.nn.sparse_plus(x)


@binding("sparse_sigmoid", api="jax.nn.sparse_sigmoid")
def sparse_sigmoid(x: Any) -> Any:
    return jax.nn.sparse_sigmoid(x)


@binding("glu", api="jax.nn.glu")
def glu(x: Any, *, dim: int) -> Any:
    return jax.nn.glu(x, axis=dim)


@binding("log1mexp", api="jax.nn.log1mexp", note="it is log(1 - exp(-x)), of a positive x")
def log1mexp(x: Any) -> Any:
    return jax.nn.log1mexp(x)


@binding("exponential", api="jax.numpy.exp")
def exponential(x: Any) -> Any:
    return jax.numpy.exp(x)
