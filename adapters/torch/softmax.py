"""Softmaxes in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding("softmax", api="torch.nn.functional.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return F.softmax(x, dim=dim)


@binding("log_softmax", api="torch.nn.functional.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return F.log_softmax(x, dim=dim)


@binding("softmin", api="torch.nn.functional.softmin")
def softmin(x: Any, *, dim: int) -> Any:
    return F.softmin(x, dim=dim)


@binding("logsumexp", api="torch.logsumexp")
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    require(weight is None and mask is None, "there is no weight or mask")
    dims = tuple(range(x.ndim)) if dim is None else dim
    return torch.logsumexp(x, dim=dims, keepdim=keepdim)
