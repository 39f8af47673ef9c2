"""Losses in torch. Its type stubs lack the `weight` of the regression losses."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("mse_loss", api="torch.nn.functional.mse_loss")
def mse_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    return F.mse_loss(x, target, reduction=reduction, weight=weight)  # type: ignore[call-arg, unused-ignore]


@binding("huber_loss", api="torch.nn.functional.huber_loss")
def huber_loss(x: Any, target: Any, weight: Any, *, reduction: str, delta: float) -> Any:
    return F.huber_loss(x, target, reduction=reduction, delta=delta, weight=weight)  # type: ignore[call-arg, unused-ignore]


@binding("sparse_softmax_cross_entropy", api="torch.nn.functional.cross_entropy")
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    return F.cross_entropy(
        x, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )
