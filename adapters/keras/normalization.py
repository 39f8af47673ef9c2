"""Normalization in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, norm_axes
from .layers import call_with, holding, layer_dtype


@binding(
    "batch_norm",
    api="keras.layers.BatchNormalization",
    defaults={"momentum": 0.01, "eps": 1e-3, "unbiased": False},
    note="channels are last, and its momentum weights the old value",
    settings={"axis": 1},
)
@binding(
    "batch_norm",
    api="keras.layers.BatchNormalization(axis=-1)",
    defaults={"momentum": 0.01, "eps": 1e-3, "unbiased": False},
    back_end=True,
    settings={"axis": -1},
)
def batch_norm_layer(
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
    axis: int,
) -> Any:
    require(not (training and unbiased), "the running variance is always biased")
    require(mask is None or mask.shape[1] == 1, "a mask is of positions, and the channels are then last")
    channels = axis if mask is None else -1
    images = x if channels == 1 else keras.ops.moveaxis(x, 1, -1)
    layer = keras.layers.BatchNormalization(
        axis=channels,
        momentum=1 - momentum,
        epsilon=eps,
        scale=weight is not None,
        center=bias is not None,
        dtype=layer_dtype(x, running_mean, running_var, weight, bias),
    )
    layer.build(images.shape)
    kept = None if mask is None else mask[:, 0]
    with holding(layer.weights, [weight, bias, running_mean, running_var]):
        y = layer(images, training=training, mask=kept)
        mean, var = layer.moving_mean.value, layer.moving_variance.value
    return y if channels == 1 else keras.ops.moveaxis(y, -1, 1), mean, var


@binding("batch_norm", api="keras.ops.nn.batch_normalization", defaults={"eps": 1e-3})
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
    require(not training, "it only applies the statistics that it is given")
    y = keras.ops.nn.batch_normalization(x, running_mean, running_var, axis=1, offset=bias, scale=weight, epsilon=eps)
    return y, running_mean, running_var


@binding("layer_norm", api="keras.ops.nn.layer_normalization", defaults={"eps": 1e-7})
def layer_norm(
    x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, axes: Size | None, eps: float
) -> Any:
    over = -1 if normalized_shape is None and axes is None else list(norm_axes(normalized_shape, axes))
    return keras.ops.nn.layer_normalization(x, gamma=weight, beta=bias, axis=over, epsilon=eps)


@binding("layer_norm", api="keras.layers.LayerNormalization", defaults={"eps": 1e-3})
def layer_norm_layer(
    x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, axes: Size | None, eps: float
) -> Any:
    over = -1 if normalized_shape is None and axes is None else list(norm_axes(normalized_shape, axes))
    layer = keras.layers.LayerNormalization(
        axis=over, epsilon=eps, scale=weight is not None, center=bias is not None, dtype=layer_dtype(x, weight, bias)
    )
    layer.build(x.shape)
    return call_with(layer, [weight, bias], x)


@binding("rms_norm", api="keras.ops.nn.rms_normalization", defaults={"eps": 1e-7})
def rms_norm(x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, axes: Size | None, eps: float) -> Any:
    over = -1 if normalized_shape is None and axes is None else list(norm_axes(normalized_shape, axes))
    return keras.ops.nn.rms_normalization(x, scale=weight, axis=over, epsilon=eps)


@binding("rms_norm", api="keras.layers.RMSNormalization")
def rms_norm_layer(
    x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, axes: Size | None, eps: float
) -> Any:
    require(weight is not None, "there is always a weight")
    over = -1 if normalized_shape is None and axes is None else list(norm_axes(normalized_shape, axes))
    layer = keras.layers.RMSNormalization(axis=over, epsilon=eps, dtype=layer_dtype(x, weight))
    layer.build(x.shape)
    return call_with(layer, [weight], x)
