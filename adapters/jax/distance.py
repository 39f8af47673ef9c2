"""Distances in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding(
    "cosine_similarity",
    api="optax.losses.cosine_similarity",
    defaults={"dim": -1, "eps": 0.0},
    note="its epsilon is a floor for the squared norm",
)
def cosine_similarity(x: Any, x2: Any, where: Any, *, dim: int, eps: float, joint_eps: bool) -> Any:
    require(not joint_eps, "eps is a floor for each norm")
    return optax.losses.cosine_similarity(x, x2, epsilon=eps**2, axis=dim, where=where)


@binding(
    "cosine_distance",
    api="optax.losses.cosine_distance",
    defaults={"dim": -1, "eps": 0.0},
    note="its epsilon is a floor for the squared norm",
)
def cosine_distance(x: Any, x2: Any, where: Any, *, dim: int, eps: float) -> Any:
    return optax.losses.cosine_distance(x, x2, epsilon=eps**2, axis=dim, where=where)
