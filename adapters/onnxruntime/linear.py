"""Linear maps as ONNX nodes."""

import math
from typing import Any

from ..binding import binding, require, unbound
from .graph import node, reshaped

unbound("grouped_matmul", api="ai.onnx.GroupedMatMul", reason="ONNX Runtime does not yet take its opset")


def plus(y: Any, bias: Any) -> Any:
    return y if bias is None else node("Add", y, bias)


def projected(x: Any, weight: Any) -> Any:
    return node("MatMul", x, node("Transpose", weight, perm=(1, 0)))


def swapped(x: Any) -> Any:
    return node("Transpose", x, perm=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@binding("linear", api="ai.onnx.MatMul", note="the weight is (in, out), and the bias is a node of its own")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    return plus(projected(x, weight), bias)


@binding("linear", api="ai.onnx.Gemm", note="it takes matrices, and a weight of (in, out) by default")
def gemm(x: Any, weight: Any, bias: Any) -> Any:
    y = node("Gemm", reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1])), weight, bias, transB=1)
    return y if x.ndim == 2 else reshaped(y, (*x.shape[:-1], weight.shape[0]))


@binding("einsum_dense", api="ai.onnx.Einsum")
def einsum_dense(x: Any, weight: Any, bias: Any, *, equation: str, bias_axes: str | None) -> Any:
    require(bias is None, "there is no bias")
    return node("Einsum", x, weight, equation=equation)


@binding("batched_matmul", api="ai.onnx.MatMul")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    return node("MatMul", swapped(x) if transpose_x else x, swapped(other) if transpose_other else other)


@binding("batched_matmul", api="com.microsoft.FusedMatMul")
def fused_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    return node("com.microsoft.FusedMatMul", x, other, transA=transpose_x, transB=transpose_other)


@binding("bias_add", api="ai.onnx.Add", note="the bias lines up with the last axes")
def bias_add(x: Any, bias: Any, *, dim: int) -> Any:
    return node("Add", x, reshaped(bias, (*bias.shape, *[1] * (x.ndim - 1 - dim % x.ndim))))


@binding("scale", api="ai.onnx.Mul", note="the bias is a node of its own")
def scale(x: Any, weight: Any, bias: Any) -> Any:
    return plus(node("Mul", x, weight), bias)
