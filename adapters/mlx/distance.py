"""Distances in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding, require


@binding("cosine_similarity", api="mlx.nn.losses.cosine_similarity_loss", defaults={"joint_eps": True})
def cosine_similarity(x: Any, x2: Any, *, dim: int, eps: float, joint_eps: bool) -> Any:
    require(joint_eps or eps == 0, "eps is a floor for the product of the norms")
    return nn.losses.cosine_similarity_loss(x, x2, axis=dim, eps=eps, reduction="none")
