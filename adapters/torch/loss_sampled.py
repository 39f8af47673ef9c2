"""The adaptive softmax in torch."""

from typing import Any

import torch

from ..binding import binding


@binding("adaptive_log_softmax_loss", api="torch.nn.AdaptiveLogSoftmaxWithLoss", note="each cluster has two weights")
def adaptive_log_softmax_loss(
    x: Any,
    target: Any,
    head_weight: Any,
    projection: Any,
    tail_weight: Any,
    head_bias: Any,
    *,
    cutoffs: tuple[int, ...],
    div_value: float,
) -> Any:
    classes = cutoffs[0] + tail_weight.shape[0]
    layer = torch.nn.AdaptiveLogSoftmaxWithLoss(
        x.shape[1], classes, cutoffs, div_value=div_value, head_bias=head_bias is not None, device="meta"
    )
    weights = {"head.weight": head_weight, "head.bias": head_bias}
    projections = projection.split([cluster[0].out_features for cluster in layer.tail])
    outputs = tail_weight.split([cluster[1].out_features for cluster in layer.tail])
    for number, own in enumerate(projections):
        weights[f"tail.{number}.0.weight"] = own
        weights[f"tail.{number}.1.weight"] = outputs[number][:, : own.shape[0]]
    result = torch.func.functional_call(layer, weights, (x, target))
    return result.output, result.loss
