"""Kullback-Leibler divergences in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("kl_divergence", api="torch.nn.functional.kl_div")
def kl_divergence(x: Any, target: Any, *, reduction: str, dim: int | None, log_input: bool, eps: float) -> Any:
    require(dim is None, "there is no dim")
    require(log_input and eps == 0, "it takes log-probabilities, and clips nothing")
    return F.kl_div(x, target, reduction=reduction, log_target=False)


@binding("kl_divergence_log_target", api="torch.nn.functional.kl_div")
def kl_divergence_log_target(x: Any, target: Any, *, reduction: str, dim: int | None) -> Any:
    require(dim is None, "there is no dim")
    return F.kl_div(x, target, reduction=reduction, log_target=True)
