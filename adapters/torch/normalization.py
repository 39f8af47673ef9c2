"""Normalization in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("batch_norm", api="torch.nn.functional.batch_norm")
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Any:
    require(unbiased or not training, "the running variance is always unbiased")
    require(not training or x.numel() != x.shape[1], "training needs more than one value per channel")
    mean, var = running_mean.clone(), running_var.clone()  # updated in place, by design
    y = F.batch_norm(x, mean, var, weight, bias, training=training, momentum=momentum, eps=eps)
    return y, mean, var


@binding("layer_norm", api="torch.nn.functional.layer_norm")
def layer_norm(x: Any, weight: Any, bias: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    return F.layer_norm(x, normalized_shape or x.shape[-1:], weight, bias, eps=eps)


@binding("rms_norm", api="torch.nn.functional.rms_norm", defaults={"eps": "machine epsilon"})
def rms_norm(x: Any, weight: Any, *, normalized_shape: tuple[int, ...] | None, eps: float) -> Any:
    return F.rms_norm(x, normalized_shape or x.shape[-1:], weight, eps=eps)
