"""Recurrent layers in Keras. Kernels are (in, out), and the gates of a GRU are z, r, n."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, conv_padding_name, window_spans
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


def run(layer: Any, weights: list[Any], x: Any, state: Any) -> Any:
    layer.build(x.shape)
    return call_with(layer, weights, x, initial_state=state)


def step(cell: Any, weights: list[Any], x: Any, state: list[Any]) -> Any:
    cell.build(x.shape)
    return call_with(cell, weights, x, cell.get_initial_state(x.shape[0]) if state[0] is None else state)[1]


@binding("rnn", api="keras.layers.SimpleRNN", note="kernels are (in, out)")
def rnn(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    layer = make(
        keras.layers.SimpleRNN,
        weight_hh,
        bias is not None,
        dtype,
        activation=nonlinearity,
        return_sequences=True,
        return_state=True,
    )
    y, h = run(layer, kernels(weight_ih, weight_hh, bias), x, None if h0 is None else [h0])
    return y, h


@binding("lstm", api="keras.layers.LSTM", note="kernels are (in, out)")
def lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0, c0)
    layer = make(keras.layers.LSTM, weight_hh, bias is not None, dtype, return_sequences=True, return_state=True)
    y, h, c = run(layer, kernels(weight_ih, weight_hh, bias), x, None if h0 is None else [h0, c0])
    return y, h, c


@binding("gru", api="keras.layers.GRU", note="the gates are z, r, n; the two biases are the rows of one")
def gru(x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any, *, reset_after: bool) -> Any:
    require(reset_after or bias_hh is None, "there is one bias if the reset gate comes first")
    dtype = layer_dtype(x, weight_ih, weight_hh, bias_ih, bias_hh, h0)
    biases = (bias_ih, bias_hh) if reset_after else (bias_ih,)
    biased = bias_ih is not None or bias_hh is not None
    layer = make(
        keras.layers.GRU, weight_hh, biased, dtype, reset_after=reset_after, return_sequences=True, return_state=True
    )
    y, h = run(layer, gru_kernels(weight_ih, weight_hh, *biases), x, None if h0 is None else [h0])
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
    *,
    nonlinearity: str,
    merge: str,
) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, weight_ih_reverse, weight_hh_reverse, bias, bias_reverse, h0)
    options = {"activation": nonlinearity, "return_sequences": True, "return_state": True}
    forwards = make(keras.layers.SimpleRNN, weight_hh, bias is not None, dtype, **options)
    backwards = make(keras.layers.SimpleRNN, weight_hh, bias_reverse is not None, dtype, go_backwards=True, **options)
    mode = {"mean": "ave", "product": "mul"}.get(merge, merge)
    layer = keras.layers.Bidirectional(forwards, merge_mode=mode, backward_layer=backwards, dtype=dtype)
    weights = kernels(weight_ih, weight_hh, bias) + kernels(weight_ih_reverse, weight_hh_reverse, bias_reverse)
    y, last, first = run(layer, weights, x, None if h0 is None else [h0[0], h0[1]])
    return y, keras.ops.stack([last, first])


@binding("rnn_cell", api="keras.layers.SimpleRNNCell", note="kernels are (in, out)")
def rnn_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    cell = make(keras.layers.SimpleRNNCell, weight_hh, bias is not None, dtype, activation=nonlinearity)
    return step(cell, kernels(weight_ih, weight_hh, bias), x, [h0])[0]


@binding("lstm_cell", api="keras.layers.LSTMCell", note="kernels are (in, out)")
def lstm_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    cell = make(keras.layers.LSTMCell, weight_hh, bias is not None, layer_dtype(x, weight_ih, weight_hh, bias, h0, c0))
    h, c = step(cell, kernels(weight_ih, weight_hh, bias), x, [h0, c0])
    return h, c


@binding("gru_cell", api="keras.layers.GRUCell", note="the gates are z, r, n; the two biases are the rows of one")
def gru_cell(x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias_ih, bias_hh, h0)
    cell = make(keras.layers.GRUCell, weight_hh, bias_ih is not None or bias_hh is not None, dtype, reset_after=True)
    return step(cell, gru_kernels(weight_ih, weight_hh, bias_ih, bias_hh), x, [h0])[0]


@binding("gru_reset_before_cell", api="keras.layers.GRUCell", note="it needs reset_after=False; the gates are z, r, n")
def gru_reset_before_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any) -> Any:
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, h0)
    cell = make(keras.layers.GRUCell, weight_hh, bias is not None, dtype, reset_after=False)
    return step(cell, gru_kernels(weight_ih, weight_hh, bias), x, [h0])[0]


def geometry(x: Any, weight_ih: Any, stride: Size, padding: Size | str, dilation: Size) -> dict[str, Any]:
    name = conv_padding_name(x.shape[3:], window_spans(weight_ih.shape[2:], dilation), stride, padding)
    require(name is not None, "padding is valid or same")
    return {"strides": stride, "padding": str(name).lower(), "dilation_rate": dilation}


def convolve_in_time(
    kind: Any, x: Any, weight_ih: Any, weight_hh: Any, bias: Any, state: list[Any], **options: Any
) -> Any:
    """With channels last, which every back end has on the CPU."""
    kernel = tuple(weight_ih.shape[2:])
    require(kernel == tuple(weight_hh.shape[2:]), "both kernels have one size")
    dtype = layer_dtype(x, weight_ih, weight_hh, bias, *state)
    layer = make(
        kind,
        weight_hh,
        bias is not None,
        dtype,
        kernel_size=kernel,
        data_format="channels_last",
        return_sequences=True,
        return_state=True,
        **options,
    )
    weights = [keras.ops.transpose(weight, (*range(2, weight.ndim), 1, 0)) for weight in (weight_ih, weight_hh)]
    start = None if state[0] is None else [keras.ops.moveaxis(half, 1, -1) for half in state]
    y, h, c = run(layer, [*weights, bias], keras.ops.moveaxis(x, 2, -1), start)
    return keras.ops.moveaxis(y, -1, 2), keras.ops.moveaxis(h, -1, 1), keras.ops.moveaxis(c, -1, 1)


@binding("conv_lstm", api="keras.layers.ConvLSTM1D", note="channels come last; kernels are (*kernel, in, out)")
def conv_lstm1d(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Any:
    require(x.ndim == 4, "it has one spatial axis")
    options = geometry(x, weight_ih, stride, padding, dilation)
    y, h, c = convolve_in_time(keras.layers.ConvLSTM1D, x, weight_ih, weight_hh, bias, [h0, c0], **options)
    return y, h, c


@binding("conv_lstm", api="keras.layers.ConvLSTM2D", note="channels come last; kernels are (*kernel, in, out)")
def conv_lstm2d(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Any:
    require(x.ndim == 5, "it has two spatial axes")
    options = geometry(x, weight_ih, stride, padding, dilation)
    y, h, c = convolve_in_time(keras.layers.ConvLSTM2D, x, weight_ih, weight_hh, bias, [h0, c0], **options)
    return y, h, c


@binding("conv_lstm", api="keras.layers.ConvLSTM3D", note="channels come last; kernels are (*kernel, in, out)")
def conv_lstm3d(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Any:
    require(x.ndim == 6, "it has three spatial axes")
    options = geometry(x, weight_ih, stride, padding, dilation)
    y, h, c = convolve_in_time(keras.layers.ConvLSTM3D, x, weight_ih, weight_hh, bias, [h0, c0], **options)
    return y, h, c
