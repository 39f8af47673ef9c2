"""Likelihood losses in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("poisson_loss", api="torch.nn.functional.poisson_nll_loss", note="it takes a log rate unless log_input=False")
def poisson_loss(x: Any, target: Any, *, full: bool, eps: float, reduction: str) -> Any:
    return F.poisson_nll_loss(x, target, log_input=False, full=full, eps=eps, reduction=reduction)


@binding("log_poisson_loss", api="torch.nn.functional.poisson_nll_loss")
def log_poisson_loss(x: Any, target: Any, *, full: bool, reduction: str) -> Any:
    return F.poisson_nll_loss(x, target, log_input=True, full=full, eps=0.0, reduction=reduction)


@binding("gaussian_nll_loss", api="torch.nn.functional.gaussian_nll_loss")
def gaussian_nll_loss(
    x: Any, target: Any, var: Any, *, full: bool, eps: float, reduction: str, straight_through: bool
) -> Any:
    require(straight_through, "the gradient always passes the clamp")
    return F.gaussian_nll_loss(x, target, var, full=full, eps=eps, reduction=reduction)
