"""Normalization in flax."""

import math
from typing import Any

from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


@binding(
    "batch_norm",
    api="flax.nnx.BatchNorm",
    defaults={"training": True, "momentum": 0.01, "unbiased": False},
    note="channels are last, and its momentum weights the old value",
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
    layer = nnx.BatchNorm(
        x.shape[1],
        use_running_average=not training,
        axis=1,
        momentum=1 - momentum,  # the weight of the old value
        epsilon=eps,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    layer.mean, layer.var = nnx.BatchStat(running_mean), nnx.BatchStat(running_var)
    y = layer(x)
    return y, layer.mean[...], layer.var[...]


@binding("layer_norm", api="flax.nnx.LayerNorm", defaults={"eps": 1e-6})
def layer_norm(x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    shape = normalized_shape or x.shape[-1:]
    axes = tuple(range(-len(shape), 0))
    layer = nnx.LayerNorm(
        math.prod(shape),
        epsilon=eps,
        reduction_axes=axes,
        feature_axes=axes,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    return layer(x)


@binding("rms_norm", api="flax.nnx.RMSNorm")
def rms_norm(x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    shape = normalized_shape or x.shape[-1:]
    axes = tuple(range(-len(shape), 0))
    layer = nnx.RMSNorm(
        math.prod(shape),
        epsilon=eps,
        reduction_axes=axes,
        feature_axes=axes,
        use_scale=weight is not None,
        scale_init=lambda *_: weight,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    return layer(x)
