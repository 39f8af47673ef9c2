"""Recurrent layers in Keras. Kernels are (in, out), and the gates of a GRU are z, r, n."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import call_with, layer_dtype


def make(kind: Any, weight_hh: Any, use_bias: bool, dtype: str, **options: Any) -> Any:
    return kind(
        weight_hh.shape[1],
        use_bias=use_bias,
        kernel_initializer="zeros",
        recurrent_initializer="zeros",
        dtype=dtype,
        **options,
    )


def kernels(weight_ih: Any, weight_hh: Any, bias: Any) -> list[Any]:
    return [keras.ops.transpose(weight_ih), keras.ops.transpose(weight_hh), bias]


def update_first(tensor: Any) -> Any:
    r, z, n = keras.ops.split(tensor, 3)
    return keras.ops.concatenate([z, r, n])


def gru_kernels(weight_ih: Any, weight_hh: Any, *biases: Any) -> list[Any]:
    """There is one bias or, if the reset gate comes after the product, a row for each of two."""
    bias = None
    if any(row is not None for row in biases):
        rows = [keras.ops.zeros_like(weight_hh[:, 0]) if row is None else update_first(row) for row in biases]
        bias = keras.ops.stack(rows) if len(rows) == 2 else rows[0]
    return kernels(update_first(weight_ih), update_first(weight_hh), bias)


def run(layer: Any, weights: list[Any], x: Any, state: Any, mask: Any, lengths: tuple[int, ...] | None) -> Any:
    """A layer that goes backwards gives its outputs in that order."""
    if lengths is not None:
        inside = keras.ops.convert_to_tensor([[t < length for t in range(x.shape[1])] for length in lengths], "bool")
        mask = inside if mask is None else keras.ops.logical_and(mask, inside)
    layer.build(x.shape)
    y, *last = call_with(layer, weights, x, initial_state=state, mask=mask)
    return keras.ops.flip(y, 1) if getattr(layer, "go_backwards", False) else y, *last


def step(cell: Any, weights: list[Any], x: Any, state: list[Any]) -> Any:
    cell.build(x.shape)
    return call_with(cell, weights, x, cell.get_initial_state(x.shape[0]) if state[0] is None else state)[1]


@binding("rnn", api="keras.layers.SimpleRNN", note="kernels are (in, out)")
def rnn(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    mask: Any,
    *,
    nonlinearity: str,
    reverse: bool,
    lengths: tuple[int, ...] | None,
    hold_output: bool,
) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    layer = make(
        keras.layers.SimpleRNN,
        weight_hh,
        bias is not None,
        dtype,
        activation=nonlinearity,
        go_backwards=reverse,
        zero_output_for_mask=not hold_output,
        return_sequences=True,
        return_state=True,
    )
    y, h = run(layer, kernels(weight_ih, weight_hh, bias), x, None if h0 is None else [h0], mask, lengths)
    return y, h


@binding("lstm", api="keras.layers.LSTM", note="kernels are (in, out)", settings={"unroll": False})
@binding("lstm", api="keras.layers.LSTM(unroll=True)", back_end=True, settings={"unroll": True})
def lstm(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    mask: Any,
    *,
    activation: str | None,
    gate_activation: str | None,
    reverse: bool,
    lengths: tuple[int, ...] | None,
    hold_output: bool,
    unroll: bool,
) -> Any:
    require(not unroll or x.shape[1] <= 16, "it is meant for short sequences")
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0, c0)
    layer = make(
        keras.layers.LSTM,
        weight_hh,
        bias is not None,
        dtype,
        activation=activation or "tanh",
        recurrent_activation=gate_activation or "sigmoid",
        go_backwards=reverse,
        zero_output_for_mask=not hold_output,
        return_sequences=True,
        return_state=True,
        unroll=unroll,
    )
    y, h, c = run(layer, kernels(weight_ih, weight_hh, bias), x, None if h0 is None else [h0, c0], mask, lengths)
    return y, h, c


@binding("gru", api="keras.layers.GRU", note="the gates are z, r, n; the two biases are the rows of one")
def gru(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any,
    bias_hh: Any,
    h0: Any,
    mask: Any,
    *,
    reset_after: bool,
    activation: str | None,
    gate_activation: str | None,
    reverse: bool,
    lengths: tuple[int, ...] | None,
    hold_output: bool,
) -> Any:
    require(reset_after or bias_hh is None, "there is one bias if the reset gate comes first")
    dtype = layer_dtype(x, weight_ih, weight_hh, bias_ih, bias_hh, h0)
    biases = (bias_ih, bias_hh) if reset_after else (bias_ih,)
    biased = bias_ih is not None or bias_hh is not None
    layer = make(
        keras.layers.GRU,
        weight_hh,
        biased,
        dtype,
        reset_after=reset_after,
        activation=activation or "tanh",
        recurrent_activation=gate_activation or "sigmoid",
        go_backwards=reverse,
        zero_output_for_mask=not hold_output,
        return_sequences=True,
        return_state=True,
    )
    y, h = run(layer, gru_kernels(weight_ih, weight_hh, *biases), x, None if h0 is None else [h0], mask, lengths)
    return y, h


@binding("bidirectional_rnn", api="keras.layers.Bidirectional", note="the mean is called ave, and the product mul")
def bidirectional_rnn(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    weight_ih_reverse: Any,
    weight_hh_reverse: Any,
    bias: Any,
    bias_reverse: Any,
    h0: Any,
    mask: Any,
    *,
    nonlinearity: str,
    merge: str,
    lengths: tuple[int, ...] | None,
) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, weight_ih_reverse, weight_hh_reverse, bias, bias_reverse, h0)
    options = {"activation": nonlinearity, "return_sequences": True, "return_state": True}
    forwards = make(keras.layers.SimpleRNN, weight_hh, bias is not None, dtype, **options)
    backwards = make(keras.layers.SimpleRNN, weight_hh, bias_reverse is not None, dtype, go_backwards=True, **options)
    mode = {"mean": "ave", "product": "mul"}.get(merge, merge)
    layer = keras.layers.Bidirectional(forwards, merge_mode=mode, backward_layer=backwards, dtype=dtype)
    weights = kernels(weight_ih, weight_hh, bias) + kernels(weight_ih_reverse, weight_hh_reverse, bias_reverse)
    y, last, first = run(layer, weights, x, None if h0 is None else [h0[0], h0[1]], mask, lengths)
    return y, keras.ops.stack([last, first])


@binding("rnn_cell", api="keras.layers.SimpleRNNCell", note="kernels are (in, out)")
def rnn_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    cell = make(keras.layers.SimpleRNNCell, weight_hh, bias is not None, dtype, activation=nonlinearity)
    return step(cell, kernels(weight_ih, weight_hh, bias), x, [h0])[0]


@binding("lstm_cell", api="keras.layers.LSTMCell", note="kernels are (in, out)")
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
    cell = make(
        keras.layers.LSTMCell,
        weight_hh,
        bias is not None,
        layer_dtype(x, weight_ih, weight_hh, bias, h0, c0),
        activation=activation or "tanh",
        recurrent_activation=gate_activation or "sigmoid",
    )
    h, c = step(cell, kernels(weight_ih, weight_hh, bias), x, [h0, c0])
    return h, c


@binding("gru_cell", api="keras.layers.GRUCell", note="the gates are z, r, n; the two biases are the rows of one")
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
    dtype = layer_dtype(x, weight_ih, weight_hh, bias_ih, bias_hh, h0)
    cell = make(
        keras.layers.GRUCell,
        weight_hh,
        bias_ih is not None or bias_hh is not None,
        dtype,
        reset_after=True,
        activation=activation or "tanh",
        recurrent_activation=gate_activation or "sigmoid",
    )
    return step(cell, gru_kernels(weight_ih, weight_hh, bias_ih, bias_hh), x, [h0])[0]


@binding("gru_reset_before_cell", api="keras.layers.GRUCell", note="it needs reset_after=False; the gates are z, r, n")
def gru_reset_before_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    cell = make(keras.layers.GRUCell, weight_hh, bias is not None, dtype, reset_after=False)
    return step(cell, gru_kernels(weight_ih, weight_hh, bias), x, [h0])[0]
