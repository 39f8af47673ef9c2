"""Cross-entropies in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding(
    "sparse_softmax_cross_entropy",
    api="mlx.nn.losses.cross_entropy",
    defaults={"reduction": "none"},
    note="its weights are for samples, not classes, and the classes are on the last axis by default",
)
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None, "there is no class weight")
    require(
        ignore_index == -100 or (0 <= ignore_index < x.shape[min(1, x.ndim - 1)] and reduction != "mean"),
        "a sample is ignored by a weight of 0, so it needs a class, and it counts in the mean",
    )
    kept = None if ignore_index == -100 else target != ignore_index
    require(label_smoothing < 1, "label_smoothing must be below 1")
    axis = 1 if x.ndim > 2 else -1
    return nn.losses.cross_entropy(
        x, target, weights=kept, axis=axis, label_smoothing=label_smoothing, reduction=reduction
    )


@binding(
    "sparse_softmax_cross_entropy",
    api="mlx.core.fast.cross_entropy",
    defaults={"reduction": "none"},
    note="the classes are on the last axis",
    returns="float32",
    precision="float32",
)
def fused_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(ignore_index == -100 and label_smoothing == 0, "there is no ignore_index or label_smoothing")
    return mx.fast.cross_entropy(mx.moveaxis(x, 1, -1) if x.ndim > 2 else x, target)


@binding(
    "softmax_cross_entropy",
    api="mlx.nn.losses.cross_entropy",
    defaults={"reduction": "none", "top_up": True},
    note="its weights are for samples, not classes, and the classes are on the last axis by default",
)
def softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(weight is None and label_smoothing < 1, "there is no class weight, and label_smoothing must be below 1")
    require(top_up and not safe, "it takes the target's total to be 1, and does not guard 0 · ∞")
    axis = 1 if x.ndim > 2 else -1
    return nn.losses.cross_entropy(x, target, axis=axis, label_smoothing=label_smoothing, reduction=reduction)


@binding(
    "nll_loss",
    api="mlx.nn.losses.nll_loss",
    defaults={"reduction": "none"},
    note="the classes are on the last axis by default",
)
def nll_loss(x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str) -> Any:
    require(weight is None and ignore_index == -100, "there is no weight or ignore_index")
    return nn.losses.nll_loss(x, target, axis=1 if x.ndim > 2 else -1, reduction=reduction)
