"""Binary cross-entropies in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("binary_cross_entropy", api="torch.nn.functional.binary_cross_entropy")
def binary_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, eps: float
) -> Any:
    require(label_smoothing == 0 and eps == 0, "there is no label_smoothing or eps")
    return F.binary_cross_entropy(x, target, weight, reduction=reduction)


@binding("binary_cross_entropy_with_logits", api="torch.nn.functional.binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str, label_smoothing: float
) -> Any:
    require(label_smoothing == 0, "there is no label_smoothing")
    return F.binary_cross_entropy_with_logits(x, target, weight, reduction=reduction, pos_weight=pos_weight)


@binding("weighted_binary_cross_entropy", api="torch.nn.functional.binary_cross_entropy_with_logits")
def weighted_binary_cross_entropy(x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str) -> Any:
    return F.binary_cross_entropy_with_logits(x, target, weight, reduction=reduction, pos_weight=pos_weight)
