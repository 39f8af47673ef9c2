"""Softmaxes in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("softmax", api="torch.nn.functional.softmax")
def softmax(x: Any, *, dim: int) -> Any:
    return F.softmax(x, dim=dim)


@binding("log_softmax", api="torch.nn.functional.log_softmax")
def log_softmax(x: Any, *, dim: int) -> Any:
    return F.log_softmax(x, dim=dim)
