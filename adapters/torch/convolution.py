"""Convolutions in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import Size, pair


@binding("conv2d", api="torch.nn.functional.conv2d")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(padding != "same" or pair(stride) == (1, 1), 'padding="same" takes no stride')
    return F.conv2d(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)
