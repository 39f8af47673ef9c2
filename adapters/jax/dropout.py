"""Dropout in flax."""

from typing import Any

import jax
from flax import nnx

from ..binding import binding


@binding("dropout", api="flax.nnx.Dropout")
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    return nnx.Dropout(rate=p, deterministic=not training)(x, rngs=jax.random.key(seed))


@binding("channel_dropout", api="flax.nnx.Dropout")
def channel_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    layer = nnx.Dropout(rate=p, broadcast_dims=tuple(range(2, x.ndim)), deterministic=not training)
    return layer(x, rngs=jax.random.key(seed))
