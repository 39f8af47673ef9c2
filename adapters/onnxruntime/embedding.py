"""Reading and writing by index, as ONNX nodes."""

from typing import Any

from ..binding import binding, require
from .graph import constant, filled, node, reshaped

REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}


@binding("embedding", api="ai.onnx.Gather")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    require(max_norm is None, "there is no greatest norm")
    return node("Gather", weight, x)


@binding("one_hot", api="ai.onnx.OneHot", note="a negative index counts from the end")
def one_hot(x: Any, *, num_classes: int, dim: int, validate: bool) -> Any:
    require(x.ndim > 0, "it needs an axis")
    require(num_classes >= 0, "the number of classes must be given")
    require(validate, "a negative index is a class too")
    return node("OneHot", x, num_classes, constant(x, [0, 1], "float32"), axis=dim)


@binding("gather", api="ai.onnx.Gather")
def gather(x: Any, index: Any, *, dim: int) -> Any:
    return node("Gather", x, index, axis=dim)


def start(x: Any, base: Any, size: int, reduce: str) -> Any:
    require(reduce in REDUCTIONS, "there is no mean")
    require(base is not None or reduce == "sum", "what is there already always takes part")
    return base or filled(x, (size, *x.shape[1:]), 0)


@binding("scatter", api="ai.onnx.ScatterND")
def scatter_nd(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    rows = node("Unsqueeze", index, [1])
    return node("ScatterND", start(x, base, size, reduce), rows, x, reduction=REDUCTIONS[reduce])


@binding("scatter", api="ai.onnx.ScatterElements", note="it takes an index for each element")
def scatter_elements(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    rows = node("Expand", reshaped(index, (x.shape[0], *[1] * (x.ndim - 1))), x.shape)
    return node("ScatterElements", start(x, base, size, reduce), rows, x, reduction=REDUCTIONS[reduce])


@binding("top_k", api="ai.onnx.TopK")
def top_k(x: Any, *, k: int, dim: int, largest: bool) -> Any:
    y, indices = node("TopK", x, [k], outputs=2, axis=dim, largest=largest)
    return y, indices
