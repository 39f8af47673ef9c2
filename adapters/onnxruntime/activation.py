"""Activations as ONNX nodes."""

from typing import Any

from ..binding import binding, require, unbound
from .graph import constant, node, reshaped

unbound("swiglu", api="ai.onnx.SwiGLU", reason="ONNX Runtime finds no kernel for the Swish inside it")
unbound("geglu", api="ai.onnx.GeGLU", reason="ONNX Runtime does not yet take its opset")


@binding("relu", api="ai.onnx.Relu", settings={"kind": "Relu"})
@binding("sigmoid", api="ai.onnx.Sigmoid", settings={"kind": "Sigmoid"})
@binding("tanh", api="ai.onnx.Tanh", settings={"kind": "Tanh"})
@binding("mish", api="ai.onnx.Mish", settings={"kind": "Mish"})
@binding("softsign", api="ai.onnx.Softsign", settings={"kind": "Softsign"})
@binding("exponential", api="ai.onnx.Exp", settings={"kind": "Exp"})
@binding("hard_swish", api="ai.onnx.HardSwish", settings={"kind": "HardSwish"}, precision="float32")
def plain(x: Any, *, kind: str) -> Any:
    return node(kind, x)


@binding("leaky_relu", api="ai.onnx.LeakyRelu")
def leaky_relu(x: Any, *, negative_slope: float) -> Any:
    return node("LeakyRelu", x, alpha=float(negative_slope))


@binding("elu", api="ai.onnx.Elu")
def elu(x: Any, *, alpha: float) -> Any:
    return node("Elu", x, alpha=float(alpha))


@binding("celu", api="ai.onnx.Celu")
def celu(x: Any, *, alpha: float) -> Any:
    return node("Celu", x, alpha=float(alpha))


@binding("selu", api="ai.onnx.Selu")
def selu(x: Any, *, alpha: float, scale: float) -> Any:
    return node("Selu", x, alpha=float(alpha), gamma=float(scale))


@binding("gelu", api="ai.onnx.Gelu", precision="float32")
def gelu(x: Any, *, approximate: str) -> Any:
    return node("Gelu", x, approximate=approximate)


@binding("gelu", api="com.microsoft.Gelu")
def exact_gelu(x: Any, *, approximate: str) -> Any:
    require(approximate == "none", "there is no approximation")
    return node("com.microsoft.Gelu", x)


@binding("gelu_tanh", api="ai.onnx.Gelu", precision="float32")
def gelu_tanh(x: Any) -> Any:
    return node("Gelu", x, approximate="tanh")


@binding("gelu_tanh", api="com.microsoft.FastGelu", note="its constants have six digits", precision="float32")
def fast_gelu(x: Any) -> Any:
    require(x.ndim > 0, "it needs an axis")
    return node("com.microsoft.FastGelu", x)


@binding("gelu_sigmoid", api="com.microsoft.QuickGelu")
def quick_gelu(x: Any, *, cubic: bool) -> Any:
    require(not cubic, "there is no cubic term")
    return node("com.microsoft.QuickGelu", x, alpha=1.702)


@binding("silu", api="ai.onnx.Swish")
def silu(x: Any) -> Any:
    return node("Swish", x, alpha=1.0, opset=24)


@binding("silu", api="com.microsoft.QuickGelu", note="alpha must be set to 1")
def quick_silu(x: Any) -> Any:
    return node("com.microsoft.QuickGelu", x, alpha=1.0)


@binding("hard_sigmoid", api="ai.onnx.HardSigmoid", note="its slope is 0.2 by default")
def hard_sigmoid(x: Any) -> Any:
    return node("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@binding("softplus", api="ai.onnx.Softplus")
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return node("Softplus", x)


@binding("prelu", api="ai.onnx.PRelu", note="the slopes line up with the last axes")
def prelu(x: Any, weight: Any) -> Any:
    shape = (*weight.shape, *[1] * (x.ndim - 1 - weight.ndim)) if x.ndim else ()
    return node("PRelu", x, reshaped(weight, shape))


@binding("hard_tanh", api="ai.onnx.Clip")
def hard_tanh(x: Any, *, min_val: float, max_val: float) -> Any:
    return node("Clip", x, constant(x, min_val), constant(x, max_val))


@binding("relu6", api="ai.onnx.Clip")
def relu6(x: Any) -> Any:
    return node("Clip", x, constant(x, 0), constant(x, 6))


@binding("soft_shrink", api="ai.onnx.Shrink", note="its bias must be set to lambd")
def soft_shrink(x: Any, *, lambd: float) -> Any:
    return node("Shrink", x, lambd=float(lambd), bias=float(lambd))


@binding("hard_shrink", api="ai.onnx.Shrink")
def hard_shrink(x: Any, *, lambd: float) -> Any:
    return node("Shrink", x, lambd=float(lambd))


@binding("threshold", api="ai.onnx.ThresholdedRelu")
def thresholded_relu(x: Any, *, threshold: float, value: float) -> Any:
    require(value == 0, "the value is always 0")
    return node("ThresholdedRelu", x, alpha=float(threshold))
