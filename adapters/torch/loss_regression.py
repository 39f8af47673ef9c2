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
