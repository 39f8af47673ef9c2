"""Losses between embeddings in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding, require


@binding("triplet_margin_loss", api="mlx.nn.losses.triplet_loss", defaults={"reduction": "none", "add_eps": True})
def triplet_margin_loss(
    x: Any,
    positive: Any,
    negative: Any,
    *,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: str,
    dim: int,
    add_eps: bool,
) -> Any:
    require(add_eps and not swap, "eps is added to the sum of powers, and there is no swap")
    require(p % 1 == 0, "p must be an integer")
    require(eps > 0, "eps is documented to be positive")
    return nn.losses.triplet_loss(
        x, positive, negative, axis=dim, p=int(p), margin=margin, eps=eps, reduction=reduction
    )
