"""The product of a mixture of experts in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require, unbound

unbound("scaled_matmul", api="torch.nn.functional.scaled_mm", reason="it takes only float8")


def aligned(matrix: Any) -> bool:
    """Whether its rows or its columns are dense, and lie a multiple of 16 bytes apart."""
    strides = matrix.stride()[-2:]
    return 1 in strides and max(strides) * matrix.element_size() % 16 == 0


@binding("grouped_matmul", api="torch.nn.functional.grouped_mm", note="offs holds the end of each group")
def grouped_matmul(x: Any, weight: Any, group_sizes: Any) -> Any:
    require(x.dtype in (torch.float32, torch.bfloat16, torch.float16), "it takes float32, bfloat16 and float16")
    require(aligned(x) and aligned(weight), "strides must be multiples of 16 bytes")
    require(all(size * x.element_size() % 16 == 0 for size in weight.shape[1:]), "so must those of the gradients")
    ends = group_sizes.cumsum(0, dtype=torch.int32)
    return F.grouped_mm(x, mat_b=weight, offs=ends, bias=None, out_dtype=None)
