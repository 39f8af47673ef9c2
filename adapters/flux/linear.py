"""Linear layers in Flux."""

import math

from ..binding import binding, require
from .program import Array, Program, julia, or_false

FIELDS = {"weight": "weight", "bias": "bias"}


@binding("linear", api="Flux.Dense", note="the input is converted to the weight's dtype")
def linear(x: Array, weight: Array, bias: Array | None) -> Program:
    layer = "Flux.Dense($weight, $bias)"
    return julia("layer($x)", layer=layer, fields=FIELDS, x=x, weight=weight.T, bias=or_false(bias))


@binding("bilinear", api="Flux.Bilinear")
def bilinear(x: Array, input2: Array, weight: Array, bias: Array | None) -> Program:
    a, b = (t.reshape(math.prod(t.shape[:-1]), t.shape[-1]) if t.ndim > 2 else t for t in (x, input2))
    layer = "Flux.Bilinear($weight, $bias)"
    program = julia("layer($x, $x2)", layer=layer, fields=FIELDS, x=a, x2=b, weight=weight.T, bias=or_false(bias))
    return program.having(shape=lambda shape: (*x.shape[:-1], shape[-1]), kernel=True)


@binding(
    "batched_matmul", api="NNlib.batched_mul", note="the batch is last, and the matrices are in the first two axes"
)
def batched_matmul(x: Array, other: Array, *, transpose_x: bool, transpose_other: bool) -> Program:
    rank = max(x.ndim, other.ndim, 3)
    a, b = (t.reshape((1,) * (rank - t.ndim) + t.shape) for t in (x, other))
    require(rank == 3 or a.shape[:-2] == b.shape[:-2], "only a single batch axis broadcasts")
    require(rank == 3 or not (transpose_x or transpose_other), "only an array of three axes can be transposed")
    # Julia sees each matrix transposed, so the factors change places.
    factors = (
        f"NNlib.batched_transpose(${name})" if transposed else f"${name}"
        for name, transposed in (("other", transpose_other), ("x", transpose_x))
    )
    program = julia(f"NNlib.batched_mul({', '.join(factors)})", x=a, other=b)
    return program.having(shape=lambda shape: shape[-max(x.ndim, other.ndim) :], kernel=True)


@binding("bias_add", api="NNlib.bias_act!", note="it may overwrite its input")
def bias_add(x: Array, bias: Array, *, dim: int) -> Program:
    spread = bias.reshape(bias.size, *(1,) * (x.ndim - 1 - dim % x.ndim))
    return julia("NNlib.bias_act!(identity, copy($x), $bias)", x=x, bias=spread)


@binding("scale", api="Flux.Scale")
def scale(x: Array, weight: Array, bias: Array | None) -> Program:
    require(x.ndim > 0 and weight.ndim > 0, "it takes arrays, not numbers")
    layer, fields = "Flux.Scale($weight, $bias)", {**FIELDS, "weight": "scale"}
    return julia("layer($x)", layer=layer, fields=fields, x=x, weight=weight, bias=or_false(bias))
