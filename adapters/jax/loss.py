"""Cross-entropies in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding, require


@binding(
    "sparse_softmax_cross_entropy",
    api="optax.losses.softmax_cross_entropy_with_integer_labels",
    defaults={"reduction": "none"},
    note="the classes are on the last axis by default",
)
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(label_smoothing == 0, "there is no label_smoothing")
    kept = None if ignore_index == -100 else target != ignore_index
    return optax.losses.softmax_cross_entropy_with_integer_labels(x, target, axis=1 if x.ndim > 1 else 0, where=kept)


@binding(
    "softmax_cross_entropy",
    api="optax.losses.softmax_cross_entropy",
    defaults={"reduction": "none"},
    note="the classes are on the last axis by default",
)
def softmax_cross_entropy(
    x: Any, target: Any, weight: Any, where: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(
        weight is None and reduction == "none" and label_smoothing == 0, "there is no weight, reduction or smoothing"
    )
    require(not safe and not top_up, "it neither guards 0 · ∞ nor tops up the target")
    return optax.losses.softmax_cross_entropy(x, target, axis=min(1, x.ndim - 1), where=where)


@binding(
    "softmax_cross_entropy",
    api="optax.losses.safe_softmax_cross_entropy",
    defaults={"reduction": "none", "safe": True},
    note="the classes are on the last axis",
)
def safe_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(
        weight is None and reduction == "none" and label_smoothing == 0, "there is no weight, reduction or smoothing"
    )
    require(safe and not top_up, "it always guards 0 · ∞, and does not top up the target")
    logits = jnp.moveaxis(x, 1, -1) if x.ndim > 2 else x
    labels = jnp.moveaxis(target, 1, -1) if x.ndim > 2 else target
    return optax.losses.safe_softmax_cross_entropy(logits, labels)


@binding("label_smoothing", api="optax.losses.smooth_labels")
def label_smoothing(x: Any, where: Any, *, alpha: float, dim: int) -> Any:
    return optax.losses.smooth_labels(x, alpha=alpha, axis=dim, where=where)
