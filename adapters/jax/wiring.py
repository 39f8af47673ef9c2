"""Residuals, gates, scalars and transposes in jax."""

from typing import Any

import jax.numpy as jnp

from ..binding import binding, require


@binding("add", api="jax.numpy.add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return jnp.add(x, other)


@binding("multiply", api="jax.numpy.multiply")
def multiply(x: Any, other: Any) -> Any:
    return jnp.multiply(x, other)


@binding("rescale", api="jax.numpy.multiply", note="a division is jax.numpy.divide")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    return jnp.divide(x, factor) if divide else jnp.multiply(x, factor)


@binding("transpose", api="jax.numpy.swapaxes")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    return jnp.swapaxes(x, dim0, dim1)
