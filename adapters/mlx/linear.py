"""Linear maps in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding("linear", api="mlx.nn.Linear")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    layer = nn.Linear(1, 1, bias=False)  # its sizes only shape the weight that ours replaces
    layer.weight = weight
    if bias is not None:
        layer.bias = bias
    return layer(x)


@binding("bilinear", api="mlx.nn.Bilinear", note="the weight is (out, in2, in1)")
def bilinear(x: Any, input2: Any, weight: Any, bias: Any) -> Any:
    layer = nn.Bilinear(1, 1, 1, bias=False)
    layer.weight = weight.swapaxes(1, 2)
    if bias is not None:
        layer.bias = bias
    return layer(x, input2)


@binding("einsum_dense", api="mlx.core.einsum")
def einsum_dense(x: Any, weight: Any, bias: Any, *, equation: str, bias_axes: str | None) -> Any:
    require(bias is None, "there is no bias")
    return mx.einsum(equation, x, weight)


@binding("batched_matmul", api="mlx.core.matmul")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    a = x.swapaxes(-1, -2) if transpose_x else x
    b = other.swapaxes(-1, -2) if transpose_other else other
    return mx.matmul(a, b)
