"""Residuals, gates, scalars and transposes in MLX."""

from typing import Any

import mlx.core as mx

from ..binding import binding, require


@binding("add", api="mlx.core.add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return mx.add(x, other)


@binding("multiply", api="mlx.core.multiply")
def multiply(x: Any, other: Any) -> Any:
    return mx.multiply(x, other)


@binding("rescale", api="mlx.core.multiply", note="a division is mlx.core.divide")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    return mx.divide(x, factor) if divide else mx.multiply(x, factor)


@binding("transpose", api="mlx.core.swapaxes")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    return mx.swapaxes(x, dim0, dim1)
