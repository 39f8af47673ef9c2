"""Regression losses in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding, require


@binding("mse_loss", api="mlx.nn.losses.mse_loss")
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None, "there is no weight")
    return nn.losses.mse_loss(x, target, reduction=reduction)


@binding("huber_loss", api="mlx.nn.losses.huber_loss", defaults={"reduction": "none"})
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    require(weight is None, "there is no weight")
    return nn.losses.huber_loss(x, target, reduction=reduction, delta=delta)


@binding("l1_loss", api="mlx.nn.losses.l1_loss")
def l1_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    require(weight is None, "there is no weight")
    return nn.losses.l1_loss(x, target, reduction=reduction)


@binding("smooth_l1_loss", api="mlx.nn.losses.smooth_l1_loss")
def smooth_l1_loss(x: Any, target: Any, *, reduction: str, beta: float) -> Any:
    return nn.losses.smooth_l1_loss(x, target, reduction=reduction, beta=beta)


@binding("log_cosh_loss", api="mlx.nn.losses.log_cosh_loss", defaults={"reduction": "none"})
def log_cosh_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return nn.losses.log_cosh_loss(x, target, reduction=reduction)
