"""Recurrent layers in flax. A cell takes (state, x) and gives (state, y), and the state of an LSTM is (c, h)."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


def make_cell(kind: Any, weight_ih: Any, weight_hh: Any, bias: Any, dtype: str | None, **options: Any) -> Any:
    return kind(
        weight_ih.shape[1],
        weight_hh.shape[1],
        dtype=dtype,
        param_dtype=weight_ih.dtype,
        kernel_init=lambda *_: weight_ih.T,
        recurrent_kernel_init=lambda *_: weight_hh.T,
        bias_init=nnx.initializers.zeros if bias is None else lambda *_: bias,
        rngs=nnx.Rngs(0),
        **options,
    )


def activations(activation: str | None, gate_activation: str | None) -> dict[str, Any]:
    return {"activation_fn": getattr(nnx, activation or "tanh"), "gate_fn": getattr(nnx, gate_activation or "sigmoid")}


def simple_cell(weight_ih: Any, weight_hh: Any, bias: Any, nonlinearity: str, dtype: str | None) -> Any:
    return make_cell(nnx.SimpleCell, weight_ih, weight_hh, bias, dtype, activation_fn=getattr(nnx, nonlinearity))


def step(cell: Any, state: Any, x: Any) -> Any:
    return cell(cell.initialize_carry(x.shape, nnx.Rngs(0)) if state is None else state, x)[0]


def run(layer: Any, x: Any, state: Any, lengths: tuple[int, ...] | None) -> Any:
    """The layer goes on through the padding, and leaves it to its caller to ignore those outputs."""
    if lengths is None:
        return layer(x, initial_carry=state)
    last, y = layer(x, initial_carry=state, seq_lengths=jnp.array(lengths))
    return last, jnp.where(jnp.arange(x.shape[1])[:, None] < jnp.array(lengths)[:, None, None], y, 0)


@binding("rnn", api="flax.nnx.RNN", note="with SimpleCell, which computes in float32 unless its dtype is set")
def rnn(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    *,
    nonlinearity: str,
    reverse: bool,
    lengths: tuple[int, ...] | None,
) -> Any:
    cell = simple_cell(weight_ih, weight_hh, bias, nonlinearity, compute_dtype())
    h, y = run(nnx.RNN(cell, return_carry=True, reverse=reverse, keep_order=True), x, h0, lengths)
    return y, h


@binding("lstm", api="flax.nnx.RNN", note="with OptimizedLSTMCell; the state is (c, h)")
def lstm(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    activation: str | None,
    gate_activation: str | None,
    reverse: bool,
    lengths: tuple[int, ...] | None,
) -> Any:
    cell = make_cell(
        nnx.OptimizedLSTMCell, weight_ih, weight_hh, bias, compute_dtype(), **activations(activation, gate_activation)
    )
    layer = nnx.RNN(cell, return_carry=True, reverse=reverse, keep_order=True)
    (c, h), y = run(layer, x, None if h0 is None else (c0, h0), lengths)
    return y, h, c


@binding("gru", api="flax.nnx.RNN", note="with GRUCell, which has no bias_hh")
def gru(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any,
    bias_hh: Any,
    h0: Any,
    *,
    reset_after: bool,
    activation: str | None,
    gate_activation: str | None,
    reverse: bool,
    lengths: tuple[int, ...] | None,
) -> Any:
    require(reset_after, "the reset gate comes after the product")
    require(bias_hh is None, "only the input has a bias")
    cell = make_cell(
        nnx.GRUCell, weight_ih, weight_hh, bias_ih, compute_dtype(), **activations(activation, gate_activation)
    )
    h, y = run(nnx.RNN(cell, return_carry=True, reverse=reverse, keep_order=True), x, h0, lengths)
    return y, h


@binding("bidirectional_rnn", api="flax.nnx.Bidirectional")
def bidirectional_rnn(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    weight_ih_reverse: Any,
    weight_hh_reverse: Any,
    bias: Any,
    bias_reverse: Any,
    h0: Any,
    *,
    nonlinearity: str,
    merge: str,
    lengths: tuple[int, ...] | None,
) -> Any:
    require(merge == "concat", "any other merge is the caller's own function")
    forwards = nnx.RNN(simple_cell(weight_ih, weight_hh, bias, nonlinearity, compute_dtype()))
    backwards = nnx.RNN(simple_cell(weight_ih_reverse, weight_hh_reverse, bias_reverse, nonlinearity, compute_dtype()))
    layer = nnx.Bidirectional(forwards, backwards, return_carry=True)
    states, y = run(layer, x, None if h0 is None else (h0[0], h0[1]), lengths)
    return y, jnp.stack(states)


@binding("rnn_cell", api="flax.nnx.SimpleCell", note="it computes in float32 unless its dtype is set")
def rnn_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    return step(simple_cell(weight_ih, weight_hh, bias, nonlinearity, compute_dtype()), h0, x)


@binding("lstm_cell", api="flax.nnx.LSTMCell", note="each gate has kernels of its own; the state is (c, h)")
def lstm_cell(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    activation: str | None,
    gate_activation: str | None,
) -> Any:
    # The cell initialises its gates one after another, in our order.
    kernels, recurrent_kernels = jnp.split(weight_ih.T, 4, axis=1), jnp.split(weight_hh.T, 4, axis=1)
    biases = jnp.split(jnp.zeros_like(weight_hh[:, 0]) if bias is None else bias, 4)
    cell = nnx.LSTMCell(
        x.shape[1],
        weight_hh.shape[1],
        **activations(activation, gate_activation),
        dtype=compute_dtype(),
        param_dtype=weight_ih.dtype,
        kernel_init=lambda *_: kernels.pop(0),
        recurrent_kernel_init=lambda *_: recurrent_kernels.pop(0),
        bias_init=lambda *_: biases.pop(0),
        rngs=nnx.Rngs(0),
    )
    c, h = step(cell, None if h0 is None else (c0, h0), x)
    return h, c


@binding("lstm_cell", api="flax.nnx.OptimizedLSTMCell", note="the state is (c, h)")
def optimized_lstm_cell(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    activation: str | None,
    gate_activation: str | None,
) -> Any:
    cell = make_cell(
        nnx.OptimizedLSTMCell, weight_ih, weight_hh, bias, compute_dtype(), **activations(activation, gate_activation)
    )
    c, h = step(cell, None if h0 is None else (c0, h0), x)
    return h, c


@binding("gru_cell", api="flax.nnx.GRUCell", note="there is no bias_hh, though the documented formula has b_hn")
def gru_cell(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any,
    bias_hh: Any,
    h0: Any,
    *,
    activation: str | None,
    gate_activation: str | None,
) -> Any:
    require(bias_hh is None, "only the input has a bias")
    return step(
        make_cell(
            nnx.GRUCell, weight_ih, weight_hh, bias_ih, compute_dtype(), **activations(activation, gate_activation)
        ),
        h0,
        x,
    )
