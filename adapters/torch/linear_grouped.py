"""Grouped and scaled products in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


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


@binding("scaled_matmul", api="torch.nn.functional.scaled_mm", note="the second matrix is (K, N)", returns="bfloat16")
def scaled_matmul(x: Any, weight: Any, x_scale: Any, weight_scale: Any, bias: Any) -> Any:
    require(x.element_size() == weight.element_size() == 1, "it takes only float8")
    require(x.ndim == 2, "there is no batch axis")
    require(x_scale.shape[1:] == weight_scale.shape[1:] and x_scale.shape[1:] in ((), (1,)), "blocks have fixed sizes")
    require(set(x_scale.stride() + weight_scale.stride()) <= {1}, "the scales must be dense")
    if x.is_cuda:
        tiled = weight.shape[0] % 16 == weight.shape[1] % 16 == 0 and x.is_contiguous() and weight.is_contiguous()
        require(tiled and bias is None, "on a GPU it takes dense multiples of 16, and no float32 bias")
    recipe = F.ScalingType.RowWise if x_scale.ndim else F.ScalingType.TensorWise
    columns = weight_scale.mT if weight_scale.ndim else weight_scale
    return F.scaled_mm(x, weight.mT, x_scale, recipe, columns, recipe, bias=bias)
