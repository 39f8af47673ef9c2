"""Means and variances in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding("moments", api="keras.ops.nn.moments")
def moments(x: Any, *, dim: int | tuple[int, ...] | None, correction: int, keepdim: bool) -> Any:
    require(correction == 0, "the variance is always biased")
    axes = list(range(x.ndim)) if dim is None else [dim] if isinstance(dim, int) else list(dim)
    mean, variance = keras.ops.nn.moments(x, axes=axes, keepdims=keepdim)
    return mean, variance
