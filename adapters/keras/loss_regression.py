"""Regression losses in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import layer_dtype


def rows(tensor: Any, reduction: str) -> Any:
    """Keras averages over the last axis, so that holds one element for "none" and all of them for "mean"."""
    return keras.ops.reshape(tensor, (*tensor.shape, 1) if reduction == "none" else (-1,))


@binding(
    "mse_loss", api="keras.losses.mean_squared_error", note="the target is first, and only the last axis is averaged"
)
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    return keras.losses.mean_squared_error(rows(target, reduction), rows(x, reduction))


# All of the loss classes weigh and reduce by the same code, so one stands for the rest.
@binding("mse_loss", api="keras.losses.MeanSquaredError", note="by default, a weighted mean divides by the count")
def mse_loss_class(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    how = "mean_with_sample_weight" if reduction == "mean" else reduction
    loss = keras.losses.MeanSquaredError(reduction=how, dtype=layer_dtype(x, target, weight))
    return loss(keras.ops.expand_dims(target, -1), keras.ops.expand_dims(x, -1), sample_weight=weight)


@binding("huber_loss", api="keras.losses.huber", note="the target is first, and only the last axis is averaged")
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    return keras.losses.huber(rows(target, reduction), rows(x, reduction), delta=delta)


@binding(
    "l1_loss", api="keras.losses.mean_absolute_error", note="the target is first, and only the last axis is averaged"
)
def l1_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    return keras.losses.mean_absolute_error(rows(target, reduction), rows(x, reduction))


@binding("log_cosh_loss", api="keras.losses.log_cosh", note="the target is first, and only the last axis is averaged")
def log_cosh_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction != "sum", "there is no sum")
    return keras.losses.log_cosh(rows(target, reduction), rows(x, reduction))


@binding(
    "msle_loss",
    api="keras.losses.mean_squared_logarithmic_error",
    note="the target is first, and only the last axis is averaged",
)
def msle_loss(x: Any, target: Any, *, reduction: str, eps: float, offset: float, clamp: bool) -> Any:
    require(reduction != "sum", "there is no sum")
    require(clamp and eps == keras.config.epsilon(), "it clamps at keras.config.epsilon()")
    require(offset == 1, "the offset is 1")
    return keras.losses.mean_squared_logarithmic_error(rows(target, reduction), rows(x, reduction))


@binding(
    "mape_loss",
    api="keras.losses.mean_absolute_percentage_error",
    note="the target is first, and only the last axis is averaged",
)
def mape_loss(x: Any, target: Any, *, reduction: str, eps: float) -> Any:
    require(reduction != "sum", "there is no sum")
    require(eps == keras.config.epsilon(), "eps is keras.config.epsilon()")
    return keras.losses.mean_absolute_percentage_error(rows(target, reduction), rows(x, reduction))
