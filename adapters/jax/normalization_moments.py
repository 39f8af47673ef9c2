"""Standardising in jax."""

from typing import Any

import jax

from ..binding import binding


@binding(
    "standardize", api="jax.nn.standardize", trade=("a one-pass variance", "jax.nn.standardize(algorithm='stable')")
)
def standardize(x: Any, mean: Any, variance: Any, mask: Any, *, dim: int | tuple[int, ...] | None, eps: float) -> Any:
    return jax.nn.standardize(x, axis=dim, mean=mean, variance=variance, epsilon=eps, where=mask)


@binding("standardize", api="jax.nn.standardize(algorithm='stable')")
def stable_standardize(
    x: Any, mean: Any, variance: Any, mask: Any, *, dim: int | tuple[int, ...] | None, eps: float
) -> Any:
    return jax.nn.standardize(x, axis=dim, mean=mean, variance=variance, epsilon=eps, where=mask, algorithm="stable")
