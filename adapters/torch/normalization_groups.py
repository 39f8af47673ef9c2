"""Normalization of each example over some of its channels, in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require


@binding("group_norm", api="torch.nn.functional.group_norm")
def group_norm(x: Any, weight: Any, bias: Any, *, num_groups: int, eps: float, interleaved: bool) -> Any:
    require(not interleaved, "a group is a run of neighbouring channels")
    require(x.numel() != num_groups, "a single example needs more than one value per group")
    return F.group_norm(x, num_groups, weight, bias, eps=eps)


@binding("instance_norm", api="torch.nn.functional.instance_norm")
def instance_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Any:
    mean = None if running_mean is None else running_mean.clone()  # updated in place, by design
    var = None if running_var is None else running_var.clone()
    y = F.instance_norm(x, mean, var, weight, bias, use_input_stats=use_input_stats, momentum=momentum, eps=eps)
    return y, y.new_empty(0) if running_mean is None else mean, y.new_empty(0) if running_var is None else var


@binding("local_response_norm", api="torch.nn.functional.local_response_norm")
def local_response_norm(x: Any, *, size: int, alpha: float, beta: float, k: float) -> Any:
    return F.local_response_norm(x, size, alpha=alpha, beta=beta, k=k)
