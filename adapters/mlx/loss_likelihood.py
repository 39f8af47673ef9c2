"""Likelihood losses in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding, require


@binding("gaussian_nll_loss", api="mlx.nn.losses.gaussian_nll_loss", defaults={"straight_through": False})
def gaussian_nll_loss(
    x: Any, target: Any, var: Any, *, full: bool, eps: float, reduction: str, straight_through: bool
) -> Any:
    require(not straight_through, "the clamp always stops the gradient")
    require(var.shape == x.shape, "var does not broadcast")
    return nn.losses.gaussian_nll_loss(x, target, var, full=full, eps=eps, reduction=reduction)
