"""Cross-entropies in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("sparse_softmax_cross_entropy", api="torch.nn.functional.cross_entropy")
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    return F.cross_entropy(
        x, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )
