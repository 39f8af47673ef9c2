"""Normalization in flax."""

import math
from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from ..windows import Size, norm_axes
from .precision import compute_dtype


@binding(
    "batch_norm",
    api="flax.nnx.BatchNorm",
    defaults={"training": True, "momentum": 0.01, "unbiased": False},
    note="channels are last, and its momentum weights the old value",
    settings={"use_fast_variance": True, "axis": 1},
    trade=("a one-pass variance", "flax.nnx.BatchNorm(use_fast_variance=False)"),
)
@binding(
    "batch_norm",
    api="flax.nnx.BatchNorm(use_fast_variance=False)",
    defaults={"training": True, "momentum": 0.01, "unbiased": False},
    note="channels are last, and its momentum weights the old value",
    settings={"use_fast_variance": False, "axis": 1},
)
@binding(
    "batch_norm",
    api="flax.nnx.BatchNorm(axis=-1)",
    defaults={"training": True, "momentum": 0.01, "unbiased": False},
    back_end=True,
    settings={"use_fast_variance": True, "axis": -1},
    trade=("a one-pass variance", "flax.nnx.BatchNorm(use_fast_variance=False)"),
)
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    mask: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
    use_fast_variance: bool,
    axis: int,
) -> Any:
    require(not (training and unbiased), "the running variance is always biased")
    layer = nnx.BatchNorm(
        x.shape[1],
        use_running_average=not training,
        axis=axis,
        momentum=1 - momentum,  # the weight of the old value
        epsilon=eps,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        use_fast_variance=use_fast_variance,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    layer.mean, layer.var = nnx.BatchStat(running_mean), nnx.BatchStat(running_var)
    kept = None if mask is None else jnp.moveaxis(mask, 1, axis)
    y = jnp.moveaxis(layer(jnp.moveaxis(x, 1, axis), mask=kept), axis, 1)
    return y, layer.mean[...], layer.var[...]


@binding(
    "layer_norm",
    api="flax.nnx.LayerNorm",
    defaults={"eps": 1e-6},
    settings={"use_fast_variance": True},
    trade=("a one-pass variance", "flax.nnx.LayerNorm(use_fast_variance=False)"),
)
@binding(
    "layer_norm",
    api="flax.nnx.LayerNorm(use_fast_variance=False)",
    defaults={"eps": 1e-6},
    settings={"use_fast_variance": False},
)
def layer_norm(
    x: Any,
    weight: Any,
    bias: Any,
    mask: Any,
    *,
    normalized_shape: tuple[int, ...] | None,
    axes: Size | None,
    eps: float,
    use_fast_variance: bool,
) -> Any:
    over = norm_axes(normalized_shape, axes)
    layer = nnx.LayerNorm(
        math.prod([x.shape[axis] for axis in over]),
        epsilon=eps,
        reduction_axes=over,
        feature_axes=over,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        use_fast_variance=use_fast_variance,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    return layer(x, mask=mask)


# With no mean to subtract, the fast way has no digits to trade.
@binding("rms_norm", api="flax.nnx.RMSNorm", settings={"use_fast_variance": True})
@binding("rms_norm", api="flax.nnx.RMSNorm(use_fast_variance=False)", settings={"use_fast_variance": False})
def rms_norm(
    x: Any,
    weight: Any,
    mask: Any,
    *,
    normalized_shape: tuple[int, ...] | None,
    axes: Size | None,
    eps: float,
    use_fast_variance: bool,
) -> Any:
    over = norm_axes(normalized_shape, axes)
    layer = nnx.RMSNorm(
        math.prod([x.shape[axis] for axis in over]),
        epsilon=eps,
        reduction_axes=over,
        feature_axes=over,
        use_scale=weight is not None,
        scale_init=lambda *_: weight,
        use_fast_variance=use_fast_variance,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    return layer(x, mask=mask)
