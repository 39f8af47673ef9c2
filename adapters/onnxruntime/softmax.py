"""Softmax and its relatives as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from .graph import node


@binding("softmax", api="ai.onnx.Softmax", settings={"kind": "Softmax"})
@binding("log_softmax", api="ai.onnx.LogSoftmax", settings={"kind": "LogSoftmax"})
def softmax(x: Any, *, dim: int, kind: str) -> Any:
    require(x.ndim > 0, "it needs an axis")
    return node(kind, x, axis=dim)


@binding("logsumexp", api="ai.onnx.ReduceLogSumExp", defaults={"dim": None, "keepdim": True})
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: int | tuple[int, ...] | None, keepdim: bool) -> Any:
    require(weight is None and mask is None, "there is no weight or mask")
    return node("ReduceLogSumExp", x, [dim] if isinstance(dim, int) else dim, keepdims=keepdim)
