"""Cross-entropies in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding("sparse_softmax_cross_entropy", api="optax.losses.softmax_cross_entropy_with_integer_labels")
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(ignore_index == -100 and label_smoothing == 0, "there is no ignore_index or label_smoothing")
    return optax.losses.softmax_cross_entropy_with_integer_labels(x, target, axis=1 if x.ndim > 1 else 0)
