"""Calls of recurrent layers and their cells. Only a GRU's two biases do different things."""

from __future__ import annotations

from typing import Any

import numpy as np

from .readers import Arrange, Moved, Spelt, reads


def _weights(op: str, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> dict[str, Any]:
    both = b_hh if b_ih is None else Moved(b_ih, plus=b_hh)
    return {
        "weight_ih": w_ih,
        "weight_hh": w_hh,
        **({"bias_ih": b_ih, "bias_hh": b_hh} if op == "gru" else {"bias": both}),
    }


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
    if packed or num_layers != 1:
        return None
    sequence: Arrange = np.asarray if batch_first else _batch_first
    tensors = {"x": Moved(input, sequence)}
    if bidirectional and op == "rnn":
        half = len(params) // 2
        tensors |= _weights(op, *params[:half]) | {"h0": hx}
        tensors |= {f"{name}_reverse": x for name, x in _weights(op, *params[half:]).items()}
        return Spelt("bidirectional_rnn", "torch.nn.RNN", tensors, options, (Moved(0, sequence), Moved(1)))
    if bidirectional or len(params) != 2 + 2 * has_biases:  # an LSTM may also project
        return None
    states = dict(zip(("h0", "c0"), hx if op == "lstm" else [hx], strict=False))
    tensors |= _weights(op, *params) | {name: Moved(x, _only_layer) for name, x in states.items()}
    outputs = (Moved(0, sequence), *(Moved(1 + i, _only_layer) for i in range(len(states))))
    return Spelt(op, f"torch.nn.{op.upper()}", tensors, options, outputs)


@reads("rnn_tanh_cell", "rnn", {"nonlinearity": "tanh"})
@reads("rnn_relu_cell", "rnn", {"nonlinearity": "relu"})
@reads("lstm_cell", "lstm", {})
@reads("gru_cell", "gru", {})
def cell(
    op: str, options: dict[str, Any], input: Any, hx: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> Spelt:
    states = dict(zip(("h0", "c0"), hx if op == "lstm" else [hx], strict=False))
    tensors = {"x": input, **_weights(op, w_ih, w_hh, b_ih, b_hh), **states}
    return Spelt(f"{op}_cell", f"torch.nn.{op.upper()}Cell", tensors, options, tuple(map(Moved, range(len(states)))))
