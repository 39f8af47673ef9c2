"""Losses between embeddings in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding("triplet_margin_loss", api="optax.losses.triplet_margin_loss", defaults={"reduction": "none", "add_eps": True})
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
    require(add_eps, "eps is added to the sum of powers")
    require(not swap and reduction == "none", "there is no swap or reduction")
    degree = int(p) if p == int(p) else p
    return optax.losses.triplet_margin_loss(x, positive, negative, axis=dim, norm_degree=degree, margin=margin, eps=eps)


@binding("ntxent_loss", api="optax.losses.ntxent")
def ntxent_loss(x: Any, target: Any, *, temperature: float, reduction: str, eps: float) -> Any:
    require(reduction == "mean" and eps == 0, "it gives the mean, and takes no eps")
    return optax.losses.ntxent(x, target, temperature=temperature)
