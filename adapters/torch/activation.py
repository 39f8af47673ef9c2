"""Activations in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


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
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    require((round(alpha, 8), round(scale, 8)) == (1.67326324, 1.05070099), "its constants are fixed")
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


@binding("relu6", api="torch.nn.functional.relu6")
def relu6(x: Any) -> Any:
    return F.relu6(x)


@binding("prelu", api="torch.nn.functional.prelu")
def prelu(x: Any, weight: Any) -> Any:
    require(weight.ndim == 1, "there is at most one slope for each channel")
    return F.prelu(x, weight)


@binding("celu", api="torch.nn.functional.celu")
def celu(x: Any, *, alpha: float) -> Any:
    return F.celu(x, alpha=alpha)


@binding("mish", api="torch.nn.functional.mish")
def mish(x: Any) -> Any:
    return F.mish(x)


@binding("log_sigmoid", api="torch.nn.functional.logsigmoid")
def log_sigmoid(x: Any) -> Any:
    return F.logsigmoid(x)


@binding("hard_swish", api="torch.nn.functional.hardswish")
def hard_swish(x: Any) -> Any:
    return F.hardswish(x)


@binding("hard_tanh", api="torch.nn.functional.hardtanh")
def hard_tanh(x: Any, *, min_val: float, max_val: float) -> Any:
    whole = min_val % 1 == 0 and max_val % 1 == 0
    require(x.is_floating_point() or whole, "for integer input it truncates the bounds on purpose, to keep the dtype")
    return F.hardtanh(x, min_val=min_val, max_val=max_val)


@binding("softsign", api="torch.nn.functional.softsign")
def softsign(x: Any) -> Any:
    return F.softsign(x)


@binding("tanh_shrink", api="torch.nn.functional.tanhshrink")
def tanh_shrink(x: Any) -> Any:
    return F.tanhshrink(x)


@binding("soft_shrink", api="torch.nn.functional.softshrink")
def soft_shrink(x: Any, *, lambd: float) -> Any:
    return F.softshrink(x, lambd=lambd)


@binding("hard_shrink", api="torch.nn.functional.hardshrink")
def hard_shrink(x: Any, *, lambd: float) -> Any:
    return F.hardshrink(x, lambd=lambd)


@binding("threshold", api="torch.nn.functional.threshold")
def threshold(x: Any, *, threshold: float, value: float) -> Any:
    return F.threshold(x, threshold=threshold, value=value)


@binding("glu", api="torch.nn.functional.glu")
def glu(x: Any, *, dim: int) -> Any:
    return F.glu(x, dim=dim)


@binding("exponential", api="torch.exp")
def exponential(x: Any) -> Any:
    return torch.exp(x)
