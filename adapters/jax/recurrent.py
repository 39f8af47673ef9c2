"""Recurrent layers in flax."""

from typing import Any

from flax import nnx

from ..binding import binding


@binding("lstm", api="flax.nnx.RNN")
def lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    cell = nnx.OptimizedLSTMCell(
        weight_ih.shape[1],
        weight_hh.shape[1],
        param_dtype=weight_ih.dtype,
        kernel_init=lambda *_: weight_ih.T,
        recurrent_kernel_init=lambda *_: weight_hh.T,
        bias_init=nnx.initializers.zeros if bias is None else lambda *_: bias,
        rngs=nnx.Rngs(0),
    )
    (c, h), y = nnx.RNN(cell, return_carry=True)(x, initial_carry=None if h0 is None else (c0, h0))
    return y, h, c
