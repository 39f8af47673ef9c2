"""Margin losses in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding


@binding("hinge_loss", api="mlx.nn.losses.hinge_loss", defaults={"reduction": "none"})
def hinge_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return nn.losses.hinge_loss(x, target, reduction=reduction)


@binding("margin_ranking_loss", api="mlx.nn.losses.margin_ranking_loss", defaults={"reduction": "none"})
def margin_ranking_loss(x: Any, input2: Any, target: Any, *, margin: float, reduction: str) -> Any:
    return nn.losses.margin_ranking_loss(x, input2, target, margin=margin, reduction=reduction)
