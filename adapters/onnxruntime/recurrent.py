"""Recurrent layers as ONNX nodes. Time comes first there, and each parameter and state has an axis of directions."""

from collections.abc import Sequence
from typing import Any

from ..binding import binding, require
from .graph import constant, filled, node, reshaped

Lengths = Sequence[int] | None
GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}  # ours, in ONNX's order


def packed(kind: str, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any) -> list[Any]:
    """W, R and B of one direction."""
    rows, hidden = weight_hh.shape

    def ordered(tensor: Any) -> Any:
        if kind != "RNN":
            gates = node("Split", tensor, [hidden] * len(GATES[kind]), outputs=len(GATES[kind]))
            tensor = node("Concat", *(gates[gate] for gate in GATES[kind]), axis=0)
        return node("Unsqueeze", tensor, [0])

    if bias_ih is None and bias_hh is None:
        return [ordered(weight_ih), ordered(weight_hh), None]
    biases = (ordered(bias or filled(weight_hh, [rows], 0)) for bias in (bias_ih, bias_hh))
    return [ordered(weight_ih), ordered(weight_hh), node("Concat", *biases, axis=1)]


def layer(
    kind: str,
    x: Any,
    parameters: Sequence[Any],
    state: Sequence[Any],
    reverse: bool,
    lengths: Lengths,
    **attributes: Any,
) -> list[Any]:
    """Every h, and then the last state. An x of two axes is one step."""
    steps = node("Transpose", x, perm=(1, 0, 2)) if x.ndim == 3 else node("Unsqueeze", x, [0])
    first = [part and node("Unsqueeze", part, [0]) for part in state]
    require(lengths is None or 0 not in lengths, "a sequence without steps has no last state")
    inputs = (steps, *packed(kind, *parameters), None if lengths is None else constant(x, lengths, "int32"), *first)
    attributes["direction"] = "reverse" if reverse else None
    y, *last = node(kind, *inputs, outputs=1 + len(state), hidden_size=parameters[1].shape[1], **attributes)
    every = node("Transpose", node("Squeeze", y, [1]), perm=(1, 0, 2))
    return [every, *(node("Squeeze", part, [0]) for part in last)]


@binding("rnn", api="ai.onnx.RNN", note="time comes first; there are two biases, which are added")
def rnn(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    *,
    nonlinearity: str,
    reverse: bool = False,
    lengths: Lengths = None,
) -> Any:
    y, h = layer(
        "RNN", x, (weight_ih, weight_hh, bias, None), [h0], reverse, lengths, activations=[nonlinearity.title()]
    )
    return y, h


@binding("rnn_cell", api="ai.onnx.RNN")
def rnn_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, *, nonlinearity: str) -> Any:
    return rnn(x, weight_ih, weight_hh, bias, h0, nonlinearity=nonlinearity)[1]


@binding("lstm", api="ai.onnx.LSTM", note="time comes first; the gates are input, output, forget, cell")
def lstm(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    h0: Any,
    c0: Any,
    *,
    reverse: bool = False,
    lengths: Lengths = None,
) -> Any:
    y, h, c = layer("LSTM", x, (weight_ih, weight_hh, bias, None), [h0, c0], reverse, lengths)
    return y, h, c


@binding("lstm_cell", api="ai.onnx.LSTM", note="the gates are input, output, forget, cell")
def lstm_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any, c0: Any) -> Any:
    _, h, c = lstm(x, weight_ih, weight_hh, bias, h0, c0)
    return h, c


@binding(
    "gru", api="ai.onnx.GRU", defaults={"reset_after": False}, note="time comes first; the gates are update, reset, new"
)
def gru(
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any,
    bias_hh: Any,
    h0: Any,
    *,
    reset_after: bool,
    reverse: bool = False,
    lengths: Lengths = None,
) -> Any:
    y, h = layer(
        "GRU", x, (weight_ih, weight_hh, bias_ih, bias_hh), [h0], reverse, lengths, linear_before_reset=reset_after
    )
    return y, h


@binding("gru_cell", api="ai.onnx.GRU", note="linear_before_reset must be set; the gates are update, reset, new")
def gru_cell(x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any) -> Any:
    return gru(x, weight_ih, weight_hh, bias_ih, bias_hh, h0, reset_after=True)[1]


@binding("gru_reset_before_cell", api="ai.onnx.GRU", note="the gates are update, reset, new")
def gru_reset_before_cell(x: Any, weight_ih: Any, weight_hh: Any, bias: Any, h0: Any) -> Any:
    return gru(x, weight_ih, weight_hh, bias, None, h0, reset_after=False)[1]


@binding("bidirectional_rnn", api="ai.onnx.RNN", note="time comes first, and the directions are an axis of the output")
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
    require(merge == "concat", "the directions are not merged")
    hidden = weight_hh.shape[1]
    forwards = packed("RNN", weight_ih, weight_hh, bias or filled(weight_hh, [hidden], 0), None)
    backwards = packed(
        "RNN", weight_ih_reverse, weight_hh_reverse, bias_reverse or filled(weight_hh, [hidden], 0), None
    )
    parameters = [node("Concat", *both, axis=0) for both in zip(forwards, backwards, strict=True)]
    attributes = {"direction": "bidirectional", "hidden_size": hidden, "activations": [nonlinearity.title()] * 2}
    y, h = node("RNN", node("Transpose", x, perm=(1, 0, 2)), *parameters, None, h0, outputs=2, **attributes)
    return reshaped(node("Transpose", y, perm=(2, 0, 1, 3)), (*x.shape[:2], 2 * hidden)), h
