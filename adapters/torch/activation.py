"""Activations in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("relu", api="torch.nn.functional.relu")
def relu(x: Any) -> Any:
    return F.relu(x)


@binding("leaky_relu", api="torch.nn.functional.leaky_relu")
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    return F.leaky_relu(x, negative_slope=negative_slope)


@binding("elu", api="torch.nn.functional.elu")
def elu(x: Any, *, alpha: float) -> Any:
    return F.elu(x, alpha=alpha)


@binding("selu", api="torch.nn.functional.selu")
def selu(x: Any) -> Any:
    return F.selu(x)


@binding("gelu", api="torch.nn.functional.gelu")
def gelu(x: Any, *, approximate: str) -> Any:
    return F.gelu(x, approximate=approximate)


@binding("gelu_tanh", api="torch.nn.functional.gelu")
def gelu_tanh(x: Any) -> Any:
    return F.gelu(x, approximate="tanh")


@binding("silu", api="torch.nn.functional.silu")
def silu(x: Any) -> Any:
    return F.silu(x)


@binding("sigmoid", api="torch.nn.functional.sigmoid")
def sigmoid(x: Any) -> Any:
    return F.sigmoid(x)


@binding("hard_sigmoid", api="torch.nn.functional.hardsigmoid")
def hard_sigmoid(x: Any) -> Any:
    return F.hardsigmoid(x)


@binding("tanh", api="torch.nn.functional.tanh")
def tanh(x: Any) -> Any:
    return F.tanh(x)


@binding("softplus", api="torch.nn.functional.softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    return F.softplus(x, beta=beta, threshold=threshold)
