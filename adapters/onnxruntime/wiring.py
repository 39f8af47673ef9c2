"""Residuals, gates, scalars and transposes as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from .graph import constant, node


@binding("add", api="ai.onnx.Add")
def add(x: Any, other: Any, *, alpha: float) -> Any:
    require(alpha == 1, "there is no alpha")
    return node("Add", x, other)


@binding("multiply", api="ai.onnx.Mul")
def multiply(x: Any, other: Any) -> Any:
    return node("Mul", x, other)


@binding("rescale", api="ai.onnx.Mul", note="a division is Div, which keeps integers whole")
def rescale(x: Any, *, factor: float, divide: bool) -> Any:
    require(not divide or "float" in x.dtype, "Div of integers is another function")
    return node("Div" if divide else "Mul", x, constant(x, factor))


@binding("transpose", api="ai.onnx.Transpose")
def transpose(x: Any, *, dim0: int, dim1: int) -> Any:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return node("Transpose", x, perm=order)
