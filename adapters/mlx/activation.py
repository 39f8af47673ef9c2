"""Activations in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding("relu", api="mlx.nn.relu")
def relu(x: Any) -> Any:
    return nn.relu(x)


@binding("silu", api="mlx.nn.silu")
def silu(x: Any) -> Any:
    return nn.silu(x)


@binding("relu6", api="mlx.nn.relu6")
def relu6(x: Any) -> Any:
    return nn.relu6(x)


@binding("leaky_relu", api="mlx.nn.leaky_relu")
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    require(negative_slope <= 1, "it is defined as max(slope · x, x)")
    return nn.leaky_relu(x, negative_slope=negative_slope)


@binding("prelu", api="mlx.nn.prelu", note="the slopes broadcast from the last axis")
def prelu(x: Any, weight: Any) -> Any:
    shape = (*weight.shape, *[1] * x.ndim)[: max(x.ndim - 1, 0)]
    return nn.prelu(x, weight.reshape(shape))


@binding("elu", api="mlx.nn.elu")
def elu(x: Any, *, alpha: float) -> Any:
    return nn.elu(x, alpha=alpha)


@binding("celu", api="mlx.nn.celu")
def celu(x: Any, *, alpha: float) -> Any:
    return nn.celu(x, alpha=alpha)


@binding("selu", api="mlx.nn.selu", defaults={"alpha": 1.67326, "scale": 1.0507})
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    require((alpha, scale) == (1.67326, 1.0507), "its constants are fixed, and rounded")
    return nn.selu(x)


@binding("gelu", api="mlx.nn.gelu")
def gelu(x: Any, *, approximate: str) -> Any:
    require(approximate == "none", "the tanh form is gelu_approx")
    return nn.gelu(x)


@binding("gelu_tanh", api="mlx.nn.gelu_approx")
def gelu_tanh(x: Any) -> Any:
    return nn.gelu_approx(x)


@binding("gelu_sigmoid", api="mlx.nn.gelu_fast_approx")
def gelu_sigmoid(x: Any, *, cubic: bool) -> Any:
    require(not cubic, "there is no cubic term")
    return nn.gelu_fast_approx(x)


@binding("mish", api="mlx.nn.mish")
def mish(x: Any) -> Any:
    return nn.mish(x)


@binding("sigmoid", api="mlx.nn.sigmoid")
def sigmoid(x: Any) -> Any:
    return nn.sigmoid(x)


@binding("log_sigmoid", api="mlx.nn.log_sigmoid")
def log_sigmoid(x: Any) -> Any:
    return nn.log_sigmoid(x)


@binding("tanh", api="mlx.nn.tanh")
def tanh(x: Any) -> Any:
    return nn.tanh(x)


@binding("softsign", api="mlx.nn.softsign")
def softsign(x: Any) -> Any:
    return nn.softsign(x)


@binding("hard_swish", api="mlx.nn.hardswish")
def hard_swish(x: Any) -> Any:
    return nn.hardswish(x)


@binding("hard_tanh", api="mlx.nn.hard_tanh")
def hard_tanh(x: Any, *, min_val: float, max_val: float) -> Any:
    return nn.hard_tanh(x, min_val=min_val, max_val=max_val)


@binding("softplus", api="mlx.nn.softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return nn.softplus(x)


@binding("soft_shrink", api="mlx.nn.softshrink")
def soft_shrink(x: Any, *, lambd: float) -> Any:
    return nn.softshrink(x, lambd=lambd)


@binding("hard_shrink", api="mlx.nn.hard_shrink")
def hard_shrink(x: Any, *, lambd: float) -> Any:
    return nn.hard_shrink(x, lambd=lambd)


@binding("glu", api="mlx.nn.glu")
def glu(x: Any, *, dim: int) -> Any:
    return nn.glu(x, axis=dim)


@binding("exponential", api="mlx.core.exp")
def exponential(x: Any) -> Any:
    return mx.exp(x)
