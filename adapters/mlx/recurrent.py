"""Recurrent layers in MLX. They give the state at every step."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require


@binding("rnn", api="mlx.nn.RNN")
def rnn(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    layer = nn.RNN(x.shape[2], weight_hh.shape[1], nonlinearity=nn.relu if nonlinearity == "relu" else nn.tanh)
    layer.Wxh, layer.Whh, layer.bias = weight_ih, weight_hh, bias
    y = layer(x, hidden=h0)
    return y, y[:, -1]


@binding("lstm", api="mlx.nn.LSTM", note="it gives h and c at every step")
def lstm(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    layer = nn.LSTM(x.shape[2], weight_hh.shape[1])
    layer.Wx, layer.Wh, layer.bias = weight_ih, weight_hh, bias
    y, cells = layer(x, hidden=h0, cell=c0)
    return y, y[:, -1], cells[:, -1]


@binding("gru", api="mlx.nn.GRU", note="bhn is the last third of bias_hh, whose other thirds are part of b")
def gru(x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any, *, reset_after: bool) -> Any:
    require(reset_after, "the reset gate comes after the product")
    size = weight_hh.shape[1]
    layer = nn.GRU(x.shape[2], size)
    layer.Wx, layer.Wh, layer.b, layer.bhn = weight_ih, weight_hh, bias_ih, None
    if bias_hh is not None:
        outside = mx.pad(bias_hh[: 2 * size], (0, size))
        layer.b, layer.bhn = outside if bias_ih is None else bias_ih + outside, bias_hh[2 * size :]
    y = layer(x, hidden=h0)
    return y, y[:, -1]
