"""Regression losses in torch. Its type stubs lack their `weight`."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("mse_loss", api="torch.nn.functional.mse_loss")
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    return F.mse_loss(x, target, reduction=reduction, weight=weight)  # type: ignore[call-arg, unused-ignore]


@binding("huber_loss", api="torch.nn.functional.huber_loss")
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    return F.huber_loss(x, target, reduction=reduction, delta=delta, weight=weight)  # type: ignore[call-arg, unused-ignore]


@binding("l1_loss", api="torch.nn.functional.l1_loss")
def l1_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    return F.l1_loss(x, target, reduction=reduction, weight=weight)  # type: ignore[call-arg, unused-ignore]


@binding("smooth_l1_loss", api="torch.nn.functional.smooth_l1_loss")
def smooth_l1_loss(x: Any, target: Any, *, reduction: str, beta: float) -> Any:
    return F.smooth_l1_loss(x, target, reduction=reduction, beta=beta)
