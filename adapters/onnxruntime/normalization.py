"""Normalization as ONNX nodes."""

import math
from typing import Any

from ..binding import binding, require, unbound
from .graph import filled, node, reshaped

unbound("standardize", api="ai.onnx.MeanVarianceNormalization", reason="it adds a fixed 1e-9 outside the root")


def first_axis(x: Any, normalized_shape: tuple[int, ...] | None) -> int:
    return -len(normalized_shape or x.shape[-1:])


def per_channel(x: Any, weight: Any, bias: Any) -> tuple[Any, Any]:
    return weight or filled(x, x.shape[1:2], 1), bias or filled(x, x.shape[1:2], 0)


@binding("layer_norm", api="ai.onnx.LayerNormalization", precision="float32")
def layer_norm(x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    axis = first_axis(x, normalized_shape)
    return node("LayerNormalization", x, weight or filled(x, x.shape[axis:], 1), bias, axis=axis, epsilon=float(eps))


@binding(
    "rms_norm",
    api="ai.onnx.RMSNormalization",
    defaults={"eps": 1e-5},
    precision="float32",
    settings={"kind": "RMSNormalization", "opset": 23},
)
@binding(
    "rms_norm",
    api="ai.onnx.SimplifiedLayerNormalization",
    defaults={"eps": 1e-5},
    note="only ONNX Runtime has it",
    precision="float32",
    settings={"kind": "SimplifiedLayerNormalization", "opset": 22},
)
def rms_norm(
    x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, eps: float, kind: str, opset: int
) -> Any:
    axis = first_axis(x, normalized_shape)
    return node(kind, x, weight or filled(x, x.shape[axis:], 1), axis=axis, epsilon=float(eps), opset=opset)


@binding(
    "batch_norm",
    api="ai.onnx.BatchNormalization",
    defaults={"unbiased": False},
    note="its momentum is the weight of the old value",
)
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Any:
    require(not (training and unbiased), "the running variance is always biased")
    inputs = (x, *per_channel(x, weight, bias), running_mean, running_var)
    if training:
        mode = {"training_mode": 1, "momentum": 1.0 - momentum}
        y, mean, var = node("BatchNormalization", *inputs, outputs=3, epsilon=float(eps), **mode)
    else:
        y, mean, var = node("BatchNormalization", *inputs, epsilon=float(eps)), running_mean, running_var
    return y, mean, var


def skip_norm(kind: str, x: Any, residual: Any, weight: Any, bias: Any, eps: float) -> tuple[Any, Any]:
    rows = x.shape if x.ndim in (2, 3) else (math.prod(x.shape[:-1]), x.shape[-1])
    inputs = reshaped(x, rows), reshaped(residual, rows), weight or filled(x, x.shape[-1:], 1), bias
    y, total = node(kind, *inputs, outputs=(0, 3), epsilon=float(eps))
    return (y, total) if x.ndim in (2, 3) else (reshaped(y, x.shape), reshaped(total, x.shape))


@binding("add_layer_norm", api="com.microsoft.SkipLayerNormalization", defaults={"eps": 1e-12})
def add_layer_norm(x: Any, residual: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    y, total = skip_norm("com.microsoft.SkipLayerNormalization", x, residual, weight, bias, eps)
    return y, total


@binding("add_rms_norm", api="com.microsoft.SkipSimplifiedLayerNormalization", defaults={"eps": 1e-12})
def add_rms_norm(x: Any, residual: Any, weight: Any, *, eps: float) -> Any:
    y, total = skip_norm("com.microsoft.SkipSimplifiedLayerNormalization", x, residual, weight, None, eps)
    return y, total


@binding("group_norm", api="ai.onnx.GroupNormalization", precision="float32")
def group_norm(x: Any, weight: Any, bias: Any, *, num_groups: int, eps: float, interleaved: bool) -> Any:
    require(not interleaved, "a group is a run of channels")
    return node("GroupNormalization", x, *per_channel(x, weight, bias), num_groups=num_groups, epsilon=float(eps))


@binding("instance_norm", api="ai.onnx.InstanceNormalization")
def instance_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Any:
    require(running_mean is None and running_var is None, "there are no running statistics")
    y = node("InstanceNormalization", x, *per_channel(x, weight, bias), epsilon=float(eps))
    return y, filled(x, [0], 0), filled(x, [0], 0)


@binding("local_response_norm", api="ai.onnx.LRN", note="it takes images only")
def local_response_norm(x: Any, *, size: int, alpha: float, beta: float, k: float) -> Any:
    require(size % 2 == 1, "an even window reaches further forward")
    images = x if x.ndim == 4 else reshaped(x, (*x.shape[:2], math.prod(x.shape[2:]), 1))
    y = node("LRN", images, size=size, alpha=float(alpha), beta=float(beta), bias=float(k))
    return y if x.ndim == 4 else reshaped(y, x.shape)


@binding("lp_normalize", api="ai.onnx.LpNormalization", defaults={"dim": -1, "eps": 0.0})
def lp_normalize(x: Any, *, p: float, dim: int, eps: float) -> Any:
    require(p in (1, 2), "p is 1 or 2")
    require(eps == 0, "there is no least norm")
    return node("LpNormalization", x, p=int(p), axis=dim)
