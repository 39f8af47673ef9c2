"""Distances as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from .graph import constant, node, reshaped


@binding("pdist", api="com.microsoft.CDist", note="it gives every pair of rows, in both orders")
def pdist(x: Any, *, p: float) -> Any:
    require(p == 2, "the distance is Euclidean")
    rows = x.shape[0]
    every = reshaped(node("com.microsoft.CDist", x, x, metric="euclidean"), [rows * rows])
    return node("Gather", every, constant(x, [i * rows + j for i in range(rows) for j in range(i + 1, rows)], "int64"))
