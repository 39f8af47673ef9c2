"""Recurrent layers in Flux, as they have been since its release 0.16."""

from typing import Any

from ..binding import binding, require
from .program import Array, Code, Program, julia, or_false

ACTIVATIONS = {"tanh": Code("tanh"), "relu": Code("NNlib.relu")}
WEIGHTS = "$weight_ih, $weight_hh, $bias"
ARGUMENTS = {"RNN": f"$activation, {WEIGHTS}", "GRUv3": f"{WEIGHTS}, $weight_hn"}


def _recurrent(
    name: str, x: Array, weight_ih: Array, weight_hh: Array, bias: Array | None, *state: Array | None, **more: Any
) -> Program:
    """The cell of this name for x of (batch, features), or the layer for x of (batch, time, features)."""
    require(len({part is None for part in state}) == 1, "it takes the whole state, or none of it")
    fields = {"weight_ih": "Wi", "weight_hh": "Wh", "bias": "b" if "GRU" in name else "bias", "weight_hn": "Wh_h̃"}
    layer = f"Flux.{name}Cell({ARGUMENTS.get(name, WEIGHTS)})"
    picks = tuple(range(1, len(state) + 1))  # a cell gives its output and then its state
    if x.ndim == 3:
        layer, picks = f"Flux.{name}({layer}; return_state=true)", (0, *picks)
        fields = {array: f"cell.{path}" for array, path in fields.items()}
    call = "layer($x)" if state[0] is None else "layer($x, $h0)" if len(state) == 1 else "layer($x, ($h0, $c0))"
    arrays = {"x": x, "weight_ih": weight_ih.T, "weight_hh": weight_hh.T, "bias": or_false(bias)}
    program = julia(call, layer=layer, fields=fields, h0=state[0], c0=state[-1], **arrays, **more)
    return program.having(picks=picks, nest="({}, {})" if len(state) == 1 else "({}, ({}, {}))")


@binding("rnn_cell", api="Flux.RNNCell")
@binding("rnn", api="Flux.RNN")
def rnn(
    x: Array, weight_ih: Array, weight_hh: Array, bias: Array | None, h0: Array | None, *, nonlinearity: str
) -> Program:
    return _recurrent("RNN", x, weight_ih, weight_hh, bias, h0, activation=ACTIVATIONS[nonlinearity])


@binding("lstm_cell", api="Flux.LSTMCell")
@binding("lstm", api="Flux.LSTM")
def lstm(
    x: Array, weight_ih: Array, weight_hh: Array, bias: Array | None, h0: Array | None, c0: Array | None
) -> Program:
    return _recurrent("LSTM", x, weight_ih, weight_hh, bias, h0, c0)


@binding("gru_cell", api="Flux.GRUCell", note="it has one bias, outside the reset product")
@binding("gru", api="Flux.GRU", note="it has one bias, outside the reset product")
def gru(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None,
    bias_hh: Array | None,
    h0: Array | None,
    *,
    reset_after: bool = True,
) -> Program:
    require(bias_hh is None, "it has one bias")
    require(reset_after, "to reset before the product is Flux.GRUv3")
    return _recurrent("GRU", x, weight_ih, weight_hh, bias_ih, h0)


@binding("gru_reset_before_cell", api="Flux.GRUv3Cell", note="the last third of its Wh is not used")
def gru_reset_before_cell(
    x: Array, weight_ih: Array, weight_hh: Array, bias: Array | None, h0: Array | None
) -> Program:
    return _recurrent("GRUv3", x, weight_ih, weight_hh, bias, h0, weight_hn=weight_hh[2 * weight_hh.shape[1] :].T)
