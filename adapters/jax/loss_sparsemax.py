"""Sparsemax losses in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding, require


@binding("sparsemax_loss", api="optax.losses.sparsemax_loss", defaults={"reduction": "none"})
def sparsemax_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.sparsemax_loss(x, target)


@binding(
    "multiclass_sparsemax_loss",
    api="optax.losses.multiclass_sparsemax_loss",
    defaults={"reduction": "none"},
    note="the scores are (N, C)",
)
def multiclass_sparsemax_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    scores = x if x.ndim == 2 else jnp.moveaxis(x, min(1, x.ndim - 1), -1).reshape(-1, x.shape[min(1, x.ndim - 1)])
    return optax.losses.multiclass_sparsemax_loss(scores, target.ravel()).reshape(target.shape)
