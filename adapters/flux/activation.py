"""Activations in NNlib. It has one rule for a function with its default parameter, and another for any parameter."""

import numpy as np

from ..binding import binding, require
from .program import Array, Code, Program, axis, julia, typed


def _with_parameter(name: str, x: Array, value: float, default: float) -> Program:
    return julia(f"NNlib.{name}.($x)" if value == default else f"NNlib.{name}.($x, $value)", x=x, value=value)


@binding("relu", api="NNlib.relu")
def relu(x: Array) -> Program:
    return julia("NNlib.relu.($x)", x=x)


@binding("relu6", api="NNlib.relu6")
def relu6(x: Array) -> Program:
    return julia("NNlib.relu6.($x)", x=x)


@binding("gelu_tanh", api="NNlib.gelu_tanh", note="NNlib.gelu is this form")
def gelu_tanh(x: Array) -> Program:
    return julia("NNlib.gelu_tanh.($x)", x=x)


@binding("silu", api="NNlib.swish")
def silu(x: Array) -> Program:
    return julia("NNlib.swish.($x)", x=x)


@binding("mish", api="NNlib.mish")
def mish(x: Array) -> Program:
    return julia("NNlib.mish.($x)", x=x)


@binding("sigmoid", api="NNlib.sigmoid")
def sigmoid(x: Array) -> Program:
    return julia("NNlib.sigmoid.($x)", x=x)


@binding("log_sigmoid", api="NNlib.logsigmoid")
def log_sigmoid(x: Array) -> Program:
    return julia("NNlib.logsigmoid.($x)", x=x)


@binding("hard_sigmoid", api="NNlib.hardsigmoid")
def hard_sigmoid(x: Array) -> Program:
    return julia("NNlib.hardsigmoid.($x)", x=x)


@binding("hard_swish", api="NNlib.hardswish")
def hard_swish(x: Array) -> Program:
    return julia("NNlib.hardswish.($x)", x=x)


@binding("tanh", api="NNlib.tanh_fast", note="Flux's layers swap it in for tanh")
def tanh(x: Array) -> Program:
    return julia("NNlib.tanh_fast.($x)", x=x)


@binding("softsign", api="NNlib.softsign")
def softsign(x: Array) -> Program:
    return julia("NNlib.softsign.($x)", x=x)


@binding("tanh_shrink", api="NNlib.tanhshrink")
def tanh_shrink(x: Array) -> Program:
    return julia("NNlib.tanhshrink.($x)", x=x)


@binding("lisht", api="NNlib.lisht")
def lisht(x: Array) -> Program:
    return julia("NNlib.lisht.($x)", x=x)


@binding("log_cosh", api="NNlib.logcosh")
def log_cosh(x: Array) -> Program:
    return julia("NNlib.logcosh.($x)", x=x)


@binding("leaky_relu", api="NNlib.leakyrelu")
def leaky_relu(x: Array, *, negative_slope: float) -> Program:
    return _with_parameter("leakyrelu", x, negative_slope, 0.01)


@binding("elu", api="NNlib.elu")
def elu(x: Array, *, alpha: float) -> Program:
    return _with_parameter("elu", x, alpha, 1)


@binding("celu", api="NNlib.celu")
def celu(x: Array, *, alpha: float) -> Program:
    return _with_parameter("celu", x, alpha, 1)


@binding("soft_shrink", api="NNlib.softshrink")
def soft_shrink(x: Array, *, lambd: float) -> Program:
    return _with_parameter("softshrink", x, lambd, 0.5)


@binding("threshold", api="NNlib.trelu", defaults={"threshold": 1.0, "value": 0.0})
def threshold(x: Array, *, threshold: float, value: float) -> Program:
    require(value == 0, "the value is 0")
    return _with_parameter("trelu", x, threshold, 1)


@binding("rrelu", api="NNlib.rrelu", defaults={"training": True})
def rrelu(x: Array, *, lower: float, upper: float, training: bool, seed: int) -> Program:
    require(training, "it is always random")
    program = julia("NNlib.rrelu.($x, $lower, $upper)", x=x, lower=typed(lower, x), upper=typed(upper, x))
    return program.having(seed=seed)


@binding("selu", api="NNlib.selu")
def selu(x: Array, *, alpha: float, scale: float) -> Program:
    require((alpha, scale) == (1.6732632423543772, 1.0507009873554805), "its constants are fixed")
    return julia("NNlib.selu.($x)", x=x)


@binding("gelu", api="NNlib.gelu_erf")
def gelu(x: Array, *, approximate: str) -> Program:
    require(approximate == "none", "the tanh form is NNlib.gelu_tanh")
    return julia("NNlib.gelu_erf.($x)", x=x)


@binding("gelu_sigmoid", api="NNlib.gelu_sigmoid", defaults={"cubic": True})
def gelu_sigmoid(x: Array, *, cubic: bool) -> Program:
    require(cubic, "it always has the cubic term")
    return julia("NNlib.gelu_sigmoid.($x)", x=x)


@binding("hard_tanh", api="NNlib.hardtanh")
def hard_tanh(x: Array, *, min_val: float, max_val: float) -> Program:
    require((min_val, max_val) == (-1, 1), "the bounds are ±1")
    return julia("NNlib.hardtanh.($x)", x=x)


@binding("softplus", api="NNlib.softplus")
def softplus(x: Array, *, beta: float, threshold: float) -> Program:
    require(beta == 1 and threshold >= 20, "there is no beta or threshold")
    return julia("NNlib.softplus.($x)", x=x)


@binding("glu", api="NNlib.glu")
def glu(x: Array, *, dim: int) -> Program:
    return julia("NNlib.glu($x, $dim)", x=x, dim=axis(dim, x))


@binding("maxout", api="Flux.Maxout", note="it takes the maximum of several layers' results")
def maxout(x: Array, *, pieces: int, dim: int) -> Program:
    dim %= x.ndim
    runs = x.reshape(*x.shape[:dim], x.shape[dim] // pieces, pieces, *x.shape[dim + 1 :])
    stacked = np.moveaxis(runs, dim + 1, 0)
    layers = Code(", ".join(f"x -> x[:, {piece + 1}]" for piece in range(pieces)))
    program = julia(
        "layer($x)", layer="Flux.Maxout($layers)", layers=layers, x=stacked.reshape(pieces, x.size // pieces)
    )
    return program.having(shape=lambda _: stacked.shape[1:])
