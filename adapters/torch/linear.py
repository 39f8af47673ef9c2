"""Linear layers in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("linear", api="torch.nn.functional.linear")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    return F.linear(x, weight, bias)
