"""Softmaxes in jax."""

from typing import Any

import jax

from ..binding import binding


@binding("softmax", api="jax.nn.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return jax.nn.softmax(x, axis=dim)


@binding("log_softmax", api="jax.nn.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return jax.nn.log_softmax(x, axis=dim)
