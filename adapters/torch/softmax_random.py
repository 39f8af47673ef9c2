"""Random softmaxes in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding


@binding("gumbel_softmax", api="torch.nn.functional.gumbel_softmax")
def gumbel_softmax(x: Any, *, tau: float, hard: bool, dim: int, seed: int) -> Any:
    torch.manual_seed(seed)
    return F.gumbel_softmax(x, tau=tau, hard=hard, eps=1e-10, dim=dim)  # eps is no longer used
