"""Regression losses in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding("mse_loss", api="optax.losses.squared_error", defaults={"reduction": "none"})
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    return optax.losses.squared_error(x, target)


@binding("huber_loss", api="optax.losses.huber_loss", defaults={"reduction": "none"})
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    return optax.losses.huber_loss(x, target, delta=delta)


@binding("l2_loss", api="optax.losses.l2_loss", defaults={"reduction": "none"})
def l2_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.l2_loss(x, target)


@binding("log_cosh_loss", api="optax.losses.log_cosh", defaults={"reduction": "none"})
def log_cosh_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.log_cosh(x, target)
