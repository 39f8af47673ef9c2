"""Calls of recurrent layers and their cells. Of these only a GRU has two biases in the catalogue."""

from __future__ import annotations

from typing import Any

import numpy as np

from .readers import Arrange, Moved, Spelt, reads

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _only_layer(state: Any) -> Any:
    return state.squeeze(0)


def _batch_first(sequence: Any) -> Any:
    return sequence.swapaxes(0, 1)


@reads("rnn_tanh", "rnn", {"nonlinearity": "tanh"})
@reads("rnn_relu", "rnn", {"nonlinearity": "relu"})
@reads("lstm", "lstm", {})
@reads("gru", "gru", {})
def layer(
    op: str,
    options: dict[str, Any],
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Spelt | None:
    packed = not isinstance(has_biases, bool)  # that overload has one more argument before this one
    if packed or num_layers != 1 or (has_biases and op != "gru"):
        return None
    sequence: Arrange = np.asarray if batch_first else _batch_first
    tensors = {"x": Moved(input, sequence)}
    if bidirectional and op == "rnn":
        names = ("weight_ih", "weight_hh", "weight_ih_reverse", "weight_hh_reverse", "h0")
        tensors |= dict(zip(names, (*params, hx), strict=True))
        return Spelt("bidirectional_rnn", "torch.nn.RNN", tensors, options, (Moved(0, sequence), Moved(1)))
    if bidirectional or len(params) != 2 + 2 * has_biases:  # an LSTM may also project
        return None
    states = dict(zip(("h0", "c0"), hx if op == "lstm" else [hx], strict=False))
    tensors |= dict(zip(_WEIGHTS, params, strict=False)) | {name: Moved(x, _only_layer) for name, x in states.items()}
    outputs = (Moved(0, sequence), *(Moved(1 + i, _only_layer) for i in range(len(states))))
    return Spelt(op, f"torch.nn.{op.upper()}", tensors, options, outputs)


@reads("rnn_tanh_cell", "rnn", {"nonlinearity": "tanh"})
@reads("rnn_relu_cell", "rnn", {"nonlinearity": "relu"})
@reads("lstm_cell", "lstm", {})
@reads("gru_cell", "gru", {})
def cell(
    op: str, options: dict[str, Any], input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> Spelt | None:
    if op != "gru" and b_ih is not None and b_hh is not None:
        return None
    biases = {"bias_ih": b_ih, "bias_hh": b_hh} if op == "gru" else {"bias": b_hh if b_ih is None else b_ih}
    states = dict(zip(("h0", "c0"), hx if op == "lstm" else [hx], strict=False))
    tensors = {"x": input, "weight_ih": w_ih, "weight_hh": w_hh, **biases, **states}
    return Spelt(f"{op}_cell", f"torch.nn.{op.upper()}Cell", tensors, options, tuple(map(Moved, range(len(states)))))
