"""Regression losses in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding("mse_loss", api="optax.losses.squared_error")
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    return optax.losses.squared_error(x, target)


@binding("huber_loss", api="optax.losses.huber_loss")
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    return optax.losses.huber_loss(x, target, delta=delta)
