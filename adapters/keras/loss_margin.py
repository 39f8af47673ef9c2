"""Margin losses in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .loss_regression import rows


@binding(
    "hinge_loss",
    api="keras.losses.hinge",
    note="the target is first, and may be 0 or 1; only the last axis is averaged",
)
def hinge_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction != "sum", "there is no sum")
    return keras.losses.hinge(rows(target, reduction), rows(x, reduction))


@binding(
    "squared_hinge_loss",
    api="keras.losses.squared_hinge",
    note="the target is first, and may be 0 or 1; only the last axis is averaged",
)
def squared_hinge_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction != "sum", "there is no sum")
    return keras.losses.squared_hinge(rows(target, reduction), rows(x, reduction))


@binding(
    "multiclass_hinge_loss",
    api="keras.losses.categorical_hinge",
    defaults={"reduction": "none", "clamp_rival": True},
    note="the target is first, and one-hot",
)
def multiclass_hinge_loss(x: Any, target: Any, *, reduction: str, clamp_rival: bool) -> Any:
    require(reduction == "none", "there is no reduction")
    require(clamp_rival, "the true class counts as a rival with a score of 0")
    return keras.losses.categorical_hinge(keras.ops.one_hot(target, x.shape[-1]), x)
