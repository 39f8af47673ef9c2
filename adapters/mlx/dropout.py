"""Dropout in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding("dropout", api="mlx.nn.Dropout")
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(p < 1, "the rate must be below 1")
    mx.random.seed(seed)
    return nn.Dropout(p=p).train(training)(x)


@binding("channel_dropout", api="mlx.nn.Dropout2d", note="channels come last")
def channel_dropout2d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(p < 1, "the rate must be below 1")
    require(x.ndim == 4, "it takes 2-d channels")
    mx.random.seed(seed)
    return mx.moveaxis(nn.Dropout2d(p=p).train(training)(mx.moveaxis(x, 1, -1)), -1, 1)


@binding("channel_dropout", api="mlx.nn.Dropout3d", note="channels come last")
def channel_dropout3d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(p < 1, "the rate must be below 1")
    require(x.ndim == 5, "it takes 3-d channels")
    mx.random.seed(seed)
    return mx.moveaxis(nn.Dropout3d(p=p).train(training)(mx.moveaxis(x, 1, -1)), -1, 1)
