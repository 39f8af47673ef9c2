"""TensorFlow's own ops and functions as ops of the catalogue, for a layer that calls them without Keras."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...keras.models.spellings import FUNCTIONS, SAME, Spelling
from ..eager_ops import EagerOp

_PLAIN = {
    name: name.lower()
    for name in ("Elu", "Relu", "Relu6", "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh")
}
_PLAIN["LogSoftmax"] = "log_softmax"


def _silu(x: Any, beta: Any) -> Spelling | None:
    return FUNCTIONS["nn.silu"](x) if isinstance(beta, int | float) and beta == 1 else None


# The functions that are more than one op: by their module and name.
COMPOSITES: dict[tuple[Any, str], Callable[..., Spelling | None]] = {
    (tf.nn, "gelu"): lambda x, approximate, name: FUNCTIONS["nn.gelu"](x, approximate),
    (tf.nn, "silu"): _silu,
    (tf.nn, "swish"): _silu,
}


def spelled(op: EagerOp, inputs: Sequence[Any]) -> Spelling | None:
    if op.name in _PLAIN:
        return Spelling(_PLAIN[op.name], f"tf.nn.{_PLAIN[op.name]}", {"x": (inputs[0], SAME)})
    if op.name == "LeakyRelu":
        return FUNCTIONS["nn.leaky_relu"](inputs[0], op.attrs["alpha"])
    if op.name in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
        flags = (bool(op.attrs.get(f"transpose_{a}") or op.attrs.get(f"adj_{x}")) for a, x in ("ax", "by"))
        options = dict(zip(("transpose_x", "transpose_other"), flags, strict=True))
        return Spelling(
            "batched_matmul", "tf.linalg.matmul", {"x": (inputs[0], SAME), "other": (inputs[1], SAME)}, options
        )
    if op.name == "Einsum":
        return FUNCTIONS["numpy.einsum"](op.text("equation"), *inputs, api="tf.einsum")
    if op.name == "Conv2D" and op.text("data_format") == "NHWC":
        strides, dilations = (tuple(op.attrs[name][1:3]) for name in ("strides", "dilations"))
        return FUNCTIONS["nn.conv"](*inputs, strides, op.text("padding"), "channels_last", dilations)
    return None
