"""Normalization of each example over some of its channels, in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


def normalize_groups(x: Any, weight: Any, bias: Any, groups: int, eps: float, axis: int) -> Any:
    dtype = layer_dtype(x, weight, bias)
    layer = keras.layers.GroupNormalization(
        groups=groups, axis=axis, epsilon=eps, scale=weight is not None, center=bias is not None, dtype=dtype
    )
    layer.build(x.shape)
    return call_with(layer, [weight, bias], x)


@binding(
    "group_norm",
    api="keras.layers.GroupNormalization",
    defaults={"num_groups": 32, "eps": 1e-3},
    note="channels are last",
)
def group_norm(x: Any, weight: Any, bias: Any, *, num_groups: int, eps: float, interleaved: bool) -> Any:
    require(not interleaved, "a group is a run of neighbouring channels")
    return normalize_groups(x, weight, bias, groups=num_groups, eps=eps, axis=1)


@binding(
    "group_norm",
    api="keras.layers.GroupNormalization(axis=-1)",
    defaults={"num_groups": 32, "eps": 1e-3},
    back_end=True,
)
def group_norm_channels_last(x: Any, weight: Any, bias: Any, *, num_groups: int, eps: float, interleaved: bool) -> Any:
    require(not interleaved, "a group is a run of neighbouring channels")
    y = normalize_groups(keras.ops.moveaxis(x, 1, -1), weight, bias, groups=num_groups, eps=eps, axis=-1)
    return keras.ops.moveaxis(y, -1, 1)


@binding(
    "instance_norm",
    api="keras.layers.GroupNormalization",
    defaults={"eps": 1e-3},
    note="it takes groups=-1, and channels are last",
)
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
    y = normalize_groups(x, weight, bias, groups=-1, eps=eps, axis=1)
    no_state = keras.ops.zeros((0,), keras.ops.dtype(x))
    return y, no_state, no_state
