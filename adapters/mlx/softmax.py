"""Softmaxes in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding("softmax", api="mlx.nn.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return nn.softmax(x, axis=dim)


@binding(
    "softmax",
    api="mlx.core.softmax",
    defaults={"dim": "all axes"},
    trade=("a narrow accumulator", "mlx.core.softmax(precise=True)"),
)
def core_softmax(x: Any, *, dim: int) -> Any:
    return mx.softmax(x, axis=dim)


@binding("softmax", api="mlx.core.softmax(precise=True)", defaults={"dim": "all axes"})
def precise_softmax(x: Any, *, dim: int) -> Any:
    return mx.softmax(x, axis=dim, precise=True)


@binding("log_softmax", api="mlx.nn.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return nn.log_softmax(x, axis=dim)


@binding("softmin", api="mlx.nn.softmin")
def softmin(x: Any, *, dim: int) -> Any:
    return nn.softmin(x, axis=dim)


@binding("logsumexp", api="mlx.core.logsumexp", defaults={"dim": None})
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    require(weight is None and mask is None, "there is no weight or mask")
    return mx.logsumexp(x, axis=dim, keepdims=keepdim)
