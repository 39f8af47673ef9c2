"""Relatives of cross-entropy in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding(
    "poly_cross_entropy",
    api="optax.losses.poly_loss_cross_entropy",
    defaults={"reduction": "none"},
    note="the classes are on the last axis by default",
)
def poly_cross_entropy(x: Any, target: Any, where: Any, *, epsilon: float, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.poly_loss_cross_entropy(x, target, epsilon=epsilon, axis=min(1, x.ndim - 1), where=where)
