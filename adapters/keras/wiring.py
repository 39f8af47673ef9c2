"""Residuals, gates, scalars and transposes in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding("add", api="keras.ops.add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return keras.ops.add(x, other)


@binding("multiply", api="keras.ops.multiply")
def multiply(x: Any, other: Any) -> Any:
    return keras.ops.multiply(x, other)


@binding("rescale", api="keras.ops.multiply", note="a division is keras.ops.divide")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    return keras.ops.divide(x, factor) if divide else keras.ops.multiply(x, factor)


@binding("transpose", api="keras.ops.swapaxes")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    return keras.ops.swapaxes(x, dim0, dim1)
