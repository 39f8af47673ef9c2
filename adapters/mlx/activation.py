"""Activations in MLX."""

from typing import Any

import mlx.nn as nn

from ..binding import binding


@binding("relu", api="mlx.nn.relu")
def relu(x: Any) -> Any:
    return nn.relu(x)


@binding("silu", api="mlx.nn.silu")
def silu(x: Any) -> Any:
    return nn.silu(x)
