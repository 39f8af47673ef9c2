"""The Kullback-Leibler divergence in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding, require


@binding("kl_divergence_log_target", api="mlx.nn.losses.kl_div_loss", defaults={"reduction": "none", "dim": -1})
def kl_divergence_log_target(x: Any, target: Any, *, reduction: str, dim: int | None) -> Any:
    require(reduction != "batchmean", "there is no batchmean")
    inputs, targets = (x[..., None], target[..., None]) if dim is None else (x, target)
    return nn.losses.kl_div_loss(inputs, targets, axis=-1 if dim is None else dim, reduction=reduction)
