"""Linear layers in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding("linear", api="torch.nn.functional.linear")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    return F.linear(x, weight, bias)


@binding("bilinear", api="torch.nn.functional.bilinear")
def bilinear(x: Any, input2: Any, weight: Any, bias: Any) -> Any:
    return F.bilinear(x, input2, weight, bias)


@binding("einsum_dense", api="torch.einsum")
def einsum_dense(x: Any, weight: Any, bias: Any, *, equation: str, bias_axes: str | None) -> Any:
    require(bias is None, "there is no bias")
    return torch.einsum(equation, x, weight)


@binding("batched_matmul", api="torch.bmm")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    require(x.ndim == other.ndim == 3 and x.shape[0] == other.shape[0], "it takes one batch axis, not broadcast")
    a = x.mT if transpose_x else x
    b = other.mT if transpose_other else other
    return torch.bmm(a, b)


@binding("batched_matmul", api="torch.matmul")
def matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    a = x.mT if transpose_x else x
    b = other.mT if transpose_other else other
    return torch.matmul(a, b)
