"""Losses of lists in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding


@binding("ranking_softmax_loss", api="optax.losses.ranking_softmax_loss")
def ranking_softmax_loss(x: Any, target: Any, weight: Any, mask: Any, *, reduction: str) -> Any:
    reduce_fn = None if reduction == "none" else jnp.sum if reduction == "sum" else jnp.mean
    return optax.losses.ranking_softmax_loss(x, target, where=mask, weights=weight, reduce_fn=reduce_fn)
