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


@binding(
    "ntxent_loss",
    api="optax.losses.ntxent",
    defaults={"eps": "2**-11.5, or 2**-26 in float64"},
    note="a squared norm counts as at least the eps of float32, or of float64",
)
def ntxent_loss(x: Any, target: Any, *, temperature: float, reduction: str, eps: float) -> Any:
    require(reduction == "mean", "it gives the mean")
    require(eps == 2.0 ** (-26 if x.dtype == "float64" else -11.5), "eps is the root of the eps of float32 or float64")
    return optax.losses.ntxent(x, target, temperature=temperature)
