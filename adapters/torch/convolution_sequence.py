"""Convolutions over time in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("conv_tbc", api="torch.nn.functional.conv_tbc")
def conv_tbc(x: Any, weight: Any, bias: Any, *, pad: int) -> Any:
    return F.conv_tbc(x, weight, bias, pad=pad)
