"""Normalization of each example over some of its channels, in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require
from .normalization import with_affine


@binding("group_norm", api="mlx.nn.GroupNorm", defaults={"interleaved": True}, note="channels are last")
def group_norm(x: Any, weight: Any, bias: Any, *, num_groups: int, eps: float, interleaved: bool) -> Any:
    layer = nn.GroupNorm(num_groups, x.shape[1], eps=eps, affine=weight is not None, pytorch_compatible=not interleaved)
    return mx.moveaxis(with_affine(layer, weight, bias)(mx.moveaxis(x, 1, -1)), -1, 1)


@binding("instance_norm", api="mlx.nn.InstanceNorm", note="channels are last")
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
    require(running_mean is None, "there are no running statistics")
    layer = with_affine(nn.InstanceNorm(x.shape[1], eps=eps, affine=weight is not None), weight, bias)
    return mx.moveaxis(layer(mx.moveaxis(x, 1, -1)), -1, 1), mx.zeros(0, x.dtype), mx.zeros(0, x.dtype)
