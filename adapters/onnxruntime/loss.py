"""Losses as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from .graph import node


def of_classes(kind: str, x: Any, target: Any, weight: Any, ignore_index: int, reduction: str) -> Any:
    inputs = (x, target) if x.ndim > 1 else (node("Unsqueeze", x, [0]), node("Unsqueeze", target, [0]))
    y = node(kind, *inputs, weight, ignore_index=ignore_index, reduction=reduction)
    return node("Squeeze", y, [0]) if x.ndim == 1 and reduction == "none" else y


@binding("nll_loss", api="ai.onnx.NegativeLogLikelihoodLoss", defaults={"ignore_index": None})
def nll_loss(x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str) -> Any:
    return of_classes("NegativeLogLikelihoodLoss", x, target, weight, ignore_index, reduction)


@binding("sparse_softmax_cross_entropy", api="ai.onnx.SoftmaxCrossEntropyLoss", defaults={"ignore_index": None})
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(label_smoothing == 0, "there is no label smoothing")
    return of_classes("SoftmaxCrossEntropyLoss", x, target, weight, ignore_index, reduction)
