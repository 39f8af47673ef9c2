"""Random activations in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding


@binding("rrelu", api="torch.nn.functional.rrelu")
def rrelu(x: Any, *, lower: float, upper: float, training: bool, seed: int) -> Any:
    torch.manual_seed(seed)
    return F.rrelu(x, lower=lower, upper=upper, training=training)
