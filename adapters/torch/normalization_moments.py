"""Means and variances in torch."""

from typing import Any

import torch

from ..binding import binding


@binding("moments", api="torch.var_mean", defaults={"correction": 1}, note="the variance comes first")
def moments(x: Any, *, dim: int | tuple[int, ...] | None, correction: int, keepdim: bool) -> Any:
    variance, mean = torch.var_mean(x, dim=dim, correction=correction, keepdim=keepdim)
    return mean, variance
