"""Likelihood losses in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .loss_regression import rows


@binding(
    "poisson_loss",
    api="keras.losses.poisson",
    defaults={"eps": 1e-7},
    note="the target is first, and only the last axis is averaged",
)
def poisson_loss(x: Any, target: Any, *, full: bool, eps: float, reduction: str) -> Any:
    require(reduction != "sum", "there is no sum")
    require(not full, "there is no Stirling term")
    require(eps == keras.config.epsilon(), "eps is keras.config.epsilon()")
    return keras.losses.poisson(rows(target, reduction), rows(x, reduction))
