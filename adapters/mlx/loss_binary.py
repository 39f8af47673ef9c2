"""Binary cross-entropies in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding(
    "binary_cross_entropy", api="mlx.nn.losses.binary_cross_entropy", note="it takes logits unless with_logits is False"
)
def binary_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, eps: float
) -> Any:
    require(label_smoothing == 0 and eps == 0, "there is no label_smoothing or eps")
    weights = None if weight is None else mx.broadcast_to(weight, x.shape)
    return nn.losses.binary_cross_entropy(x, target, weights=weights, with_logits=False, reduction=reduction)


@binding("binary_cross_entropy_with_logits", api="mlx.nn.losses.binary_cross_entropy")
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str, label_smoothing: float
) -> Any:
    require(pos_weight is None and label_smoothing == 0, "there is no pos_weight or label_smoothing")
    weights = None if weight is None else mx.broadcast_to(weight, x.shape)
    return nn.losses.binary_cross_entropy(x, target, weights=weights, with_logits=True, reduction=reduction)
