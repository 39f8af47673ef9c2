"""Recurrent layers in torch. On the meta device, a layer draws no random weights of its own."""

from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..binding import binding, require


def named(suffix: str, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, biased: bool) -> dict[str, Any]:
    """One layer's parameters under torch's names. It has both biases or neither."""
    parameters = {"weight_ih": weight_ih, "weight_hh": weight_hh}
    if biased:
        zeros = weight_hh.new_zeros(weight_hh.shape[0])
        parameters["bias_ih"] = zeros if bias_ih is None else bias_ih
        parameters["bias_hh"] = zeros if bias_hh is None else bias_hh
    return {name + suffix: tensor for name, tensor in parameters.items()}


def packed(x: Any, lengths: tuple[int, ...]) -> Any:
    return pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=list(lengths) == sorted(lengths)[::-1])


def padded(y: Any, time: int) -> Any:
    return pad_packed_sequence(y, batch_first=True, total_length=time)[0]


@binding("rnn", api="torch.nn.RNN", note="time comes first by default; there are two biases, which are added")
def rnn(
    x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str, lengths: tuple[int, ...] | None
) -> Any:
    biased = bias is not None
    layer = torch.nn.RNN(
        x.shape[2], weight_hh.shape[1], nonlinearity=nonlinearity, bias=biased, batch_first=True, device="meta"
    )
    parameters = named("_l0", weight_ih, weight_hh, bias, None, biased)
    y, h = torch.func.functional_call(
        layer, parameters, (packed(x, lengths) if lengths else x, None if h0 is None else h0[None])
    )
    return padded(y, x.shape[1]) if lengths else y, h[0]


@binding("lstm", api="torch.nn.LSTM", note="time comes first by default; there are two biases, which are added")
def lstm(
    x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any, *, lengths: tuple[int, ...] | None
) -> Any:
    layer = torch.nn.LSTM(x.shape[2], weight_hh.shape[1], bias=bias is not None, batch_first=True, device="meta")
    parameters = named("_l0", weight_ih, weight_hh, bias, None, bias is not None)
    state = None if h0 is None else (h0[None], c0[None])
    y, (h, c) = torch.func.functional_call(layer, parameters, (packed(x, lengths) if lengths else x, state))
    return padded(y, x.shape[1]) if lengths else y, h[0], c[0]


@binding("gru", api="torch.nn.GRU", note="time comes first by default")
def gru(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any,
    bias_hh: Any,
    h0: Any,
    *,
    reset_after: bool,
    lengths: tuple[int, ...] | None,
) -> Any:
    require(reset_after, "the reset gate comes after the product")
    biased = bias_ih is not None or bias_hh is not None
    layer = torch.nn.GRU(x.shape[2], weight_hh.shape[1], bias=biased, batch_first=True, device="meta")
    parameters = named("_l0", weight_ih, weight_hh, bias_ih, bias_hh, biased)
    y, h = torch.func.functional_call(
        layer, parameters, (packed(x, lengths) if lengths else x, None if h0 is None else h0[None])
    )
    return padded(y, x.shape[1]) if lengths else y, h[0]


@binding("bidirectional_rnn", api="torch.nn.RNN", note="time comes first by default")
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
    require(merge == "concat", "the directions are always concatenated")
    biased = bias is not None or bias_reverse is not None
    layer = torch.nn.RNN(
        x.shape[2],
        weight_hh.shape[1],
        nonlinearity=nonlinearity,
        bias=biased,
        batch_first=True,
        bidirectional=True,
        device="meta",
    )
    forwards = named("_l0", weight_ih, weight_hh, bias, None, biased)
    backwards = named("_l0_reverse", weight_ih_reverse, weight_hh_reverse, bias_reverse, None, biased)
    y, h = torch.func.functional_call(layer, forwards | backwards, (packed(x, lengths) if lengths else x, h0))
    return padded(y, x.shape[1]) if lengths else y, h


@binding("rnn_cell", api="torch.nn.RNNCell", note="there are two biases, which are added")
def rnn_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    cell = torch.nn.RNNCell(
        x.shape[1], weight_hh.shape[1], bias=bias is not None, nonlinearity=nonlinearity, device="meta"
    )
    return torch.func.functional_call(cell, named("", weight_ih, weight_hh, bias, None, bias is not None), (x, h0))


@binding("lstm_cell", api="torch.nn.LSTMCell", note="there are two biases, which are added")
def lstm_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    cell = torch.nn.LSTMCell(x.shape[1], weight_hh.shape[1], bias=bias is not None, device="meta")
    parameters = named("", weight_ih, weight_hh, bias, None, bias is not None)
    h, c = torch.func.functional_call(cell, parameters, (x, None if h0 is None else (h0, c0)))
    return h, c


@binding("gru_cell", api="torch.nn.GRUCell")
def gru_cell(x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any) -> Any:
    biased = bias_ih is not None or bias_hh is not None
    cell = torch.nn.GRUCell(x.shape[1], weight_hh.shape[1], bias=biased, device="meta")
    return torch.func.functional_call(cell, named("", weight_ih, weight_hh, bias_ih, bias_hh, biased), (x, h0))
