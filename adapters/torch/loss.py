"""Cross-entropies in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding("sparse_softmax_cross_entropy", api="torch.nn.functional.cross_entropy")
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    return F.cross_entropy(
        x, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )


@binding("softmax_cross_entropy", api="torch.nn.functional.cross_entropy")
def softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(not safe and not top_up, "it neither guards 0 · ∞ nor tops up the target")
    return F.cross_entropy(x, target, weight, ignore_index=-100, reduction=reduction, label_smoothing=label_smoothing)


@binding("nll_loss", api="torch.nn.functional.nll_loss")
def nll_loss(x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str) -> Any:
    return F.nll_loss(x, target, weight, ignore_index=ignore_index, reduction=reduction)


@binding("linear_cross_entropy", api="torch.nn.functional.linear_cross_entropy")
def linear_cross_entropy(
    x: Any,
    linear_weight: Any,
    target: Any,
    linear_bias: Any,
    weight: Any,
    *,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float,
) -> Any:
    return F.linear_cross_entropy(
        x,
        linear_weight,
        target,
        linear_bias=linear_bias,
        weight=weight,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        options=None,
    )


@binding(
    "linear_cross_entropy",
    api="torch.nn.LinearCrossEntropyOptions",
    note="given these options, linear_cross_entropy works through the batch in chunks",
    settings={"acc_policy": "auto"},
)
@binding(
    "linear_cross_entropy",
    api="torch.nn.LinearCrossEntropyOptions(acc_policy='compact')",
    settings={"acc_policy": "compact"},
    trade=("a narrow accumulator", "torch.nn.LinearCrossEntropyOptions"),
)
def chunked_linear_cross_entropy(
    x: Any,
    linear_weight: Any,
    target: Any,
    linear_bias: Any,
    weight: Any,
    *,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float,
    acc_policy: Any,
) -> Any:
    require(label_smoothing == 0 and linear_weight.ndim == 2, "chunks take no smoothing, and only a matrix of weights")
    chunks = torch.nn.LinearCrossEntropyOptions(acc_policy=acc_policy)
    return F.linear_cross_entropy(
        x,
        linear_weight,
        target,
        linear_bias=linear_bias,
        weight=weight,
        reduction=reduction,
        ignore_index=ignore_index,
        options=chunks,
    )
