"""Residuals, gates, scalars and transposes in torch."""

from typing import Any

import torch

from ..binding import binding


@binding("add", api="torch.add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    return torch.add(x, other, alpha=alpha)


@binding("multiply", api="torch.mul")
def multiply(x: Any, other: Any) -> Any:
    return torch.mul(x, other)


@binding("rescale", api="torch.mul", note="a division is torch.div")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    return torch.div(x, factor) if divide else torch.mul(x, factor)


@binding("transpose", api="torch.transpose")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    return torch.transpose(x, dim0, dim1)
