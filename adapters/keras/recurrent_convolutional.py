"""Convolutional LSTMs in Keras, with channels last, which every back end has on the CPU."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, conv_padding_name, window_spans
from .layers import layer_dtype
from .recurrent import make, run


@binding(
    "conv_lstm",
    api="keras.layers.ConvLSTM1D",
    note="channels come last; kernels are (*kernel, in, out)",
    settings={"rank": 1},
)
@binding(
    "conv_lstm",
    api="keras.layers.ConvLSTM2D",
    note="channels come last; kernels are (*kernel, in, out)",
    settings={"rank": 2},
)
@binding(
    "conv_lstm",
    api="keras.layers.ConvLSTM3D",
    note="channels come last; kernels are (*kernel, in, out)",
    settings={"rank": 3},
)
def conv_lstm(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    mask: Any,
    *,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    activation: str | None,
    gate_activation: str | None,
    reverse: bool,
    lengths: tuple[int, ...] | None,
    hold_output: bool,
    rank: int,
) -> Any:
    require(x.ndim == rank + 3, "it has another number of spatial axes")
    name = conv_padding_name(x.shape[3:], window_spans(weight_ih.shape[2:], dilation), stride, padding)
    require(name is not None, "padding is valid or same")
    require(tuple(weight_ih.shape[2:]) == tuple(weight_hh.shape[2:]), "both kernels have one size")
    layer = make(
        keras.layers.ConvLSTM1D if rank == 1 else keras.layers.ConvLSTM2D if rank == 2 else keras.layers.ConvLSTM3D,
        weight_hh,
        bias is not None,
        layer_dtype(x, weight_ih, weight_hh, bias, h0, c0),
        kernel_size=tuple(weight_ih.shape[2:]),
        strides=stride,
        padding=str(name).lower(),
        dilation_rate=dilation,
        data_format="channels_last",
        activation=activation or "tanh",
        recurrent_activation=gate_activation or "sigmoid",
        go_backwards=reverse,
        zero_output_for_mask=not hold_output,
        return_sequences=True,
        return_state=True,
    )
    weights = [keras.ops.transpose(weight, (*range(2, rank + 2), 1, 0)) for weight in (weight_ih, weight_hh)]
    start = None if h0 is None else [keras.ops.moveaxis(half, 1, -1) for half in (h0, c0)]
    y, h, c = run(layer, [*weights, bias], keras.ops.moveaxis(x, 2, -1), start, mask, lengths)
    return keras.ops.moveaxis(y, -1, 2), keras.ops.moveaxis(h, -1, 1), keras.ops.moveaxis(c, -1, 1)
