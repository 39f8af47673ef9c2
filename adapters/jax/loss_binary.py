"""Binary cross-entropies in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding(
    "binary_cross_entropy_with_logits", api="optax.losses.sigmoid_binary_cross_entropy", defaults={"reduction": "none"}
)
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and pos_weight is None, "there are no weights")
    require(reduction == "none" and label_smoothing == 0, "there is no reduction or label_smoothing")
    return optax.losses.sigmoid_binary_cross_entropy(x, target)


@binding("binary_focal_loss", api="optax.losses.sigmoid_focal_loss", defaults={"reduction": "none"})
def binary_focal_loss(
    x: Any,
    target: Any,
    *,
    alpha: float | None,
    gamma: float,
    reduction: str,
    label_smoothing: float,
    from_logits: bool,
    eps: float,
) -> Any:
    require(from_logits and eps == 0, "it takes logits")
    require(reduction == "none" and label_smoothing == 0, "there is no reduction or label_smoothing")
    return optax.losses.sigmoid_focal_loss(x, target, alpha=alpha, gamma=gamma)
