"""Standardising in jax."""

from typing import Any

import jax

from ..binding import binding


@binding("standardize", api="jax.nn.standardize", note="the variance takes one pass, unless algorithm='stable'")
def standardize(x: Any, mean: Any, variance: Any, mask: Any, *, dim: int | tuple[int, ...] | None, eps: float) -> Any:
    return jax.nn.standardize(x, axis=dim, mean=mean, variance=variance, epsilon=eps, where=mask)
