"""Normalization in MLX."""

import math
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


def with_affine(layer: Any, weight: Any, bias: Any) -> Any:
    require((weight is None) == (bias is None), "it has both a weight and a bias, or neither")
    if weight is not None:
        layer.weight, layer.bias = weight, bias
    return layer


def joined(tensor: Any, axes: int) -> Any:
    """The last axes as one, since the fused norms take only the last."""
    return None if tensor is None else tensor.reshape(*tensor.shape[:-axes], math.prod(tensor.shape[-axes:]))


@binding("batch_norm", api="mlx.nn.BatchNorm", defaults={"training": True}, note="channels are last")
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
    require(x.ndim <= 4, "the input has at most four axes")
    require(unbiased or not training, "the running variance is always unbiased")
    layer = with_affine(nn.BatchNorm(x.shape[1], eps=eps, momentum=momentum, affine=weight is not None), weight, bias)
    layer.running_mean, layer.running_var = running_mean, running_var
    layer.train(training)
    y = mx.moveaxis(layer(mx.moveaxis(x, 1, -1)), -1, 1)
    return y, layer.running_mean, layer.running_var


@binding("layer_norm", api="mlx.core.fast.layer_norm")
def layer_norm(x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    axes = len(normalized_shape) if normalized_shape else 1
    return mx.fast.layer_norm(joined(x, axes), joined(weight, axes), joined(bias, axes), eps=eps).reshape(x.shape)


@binding("rms_norm", api="mlx.core.fast.rms_norm", note="mlx.nn.RMSNorm calls it with eps=1e-5")
def rms_norm(x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    axes = len(normalized_shape) if normalized_shape else 1
    return mx.fast.rms_norm(joined(x, axes), joined(weight, axes), eps=eps).reshape(x.shape)
