"""Dropout as an ONNX node."""

from typing import Any

from ..binding import binding, require
from .graph import constant, node
from .terms import seed_for


@binding("dropout", api="ai.onnx.Dropout", defaults={"training": False}, note="the seeds 0 and 1 draw alike")
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(p < 1, "p is below 1")
    ratio = constant(x, p, "float64" if x.dtype == "float64" else "float32")
    return node("Dropout", x, ratio, constant(x, training, "bool"), seed=seed_for(seed))
