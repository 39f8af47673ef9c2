"""The tagger in flax linen, with nn.RNN over cells that keep a Dense for each gate."""

import functools
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from ports.checkpoint import Checkpoint
from ports.fault import Sites
from ports.flax_weights import dense, norm, restored
from ports.recurrent.original import DROPOUT, EMBEDDING, TAGS, VOCABULARY, WIDTH, inputs


class SequenceTagger(nn.Module):
    sites: Sites
    dtype: str = "float32"

    def setup(self) -> None:
        at = self.sites

        def rnn(site: str, cell: type[nn.RNNCellBase], features: int) -> nn.RNN:
            return nn.RNN(at.layer(site, cell, features, param_dtype=self.dtype))

        self.embedder = nn.Embed(VOCABULARY, EMBEDDING)
        self.lstms = [rnn(f"encoder.lstm.{i}", nn.OptimizedLSTMCell, WIDTH) for i in range(2)]
        self.dropout = at.layer("encoder.drop", nn.Dropout, DROPOUT, deterministic=True)
        self.gru = rnn("encoder.gru", nn.GRUCell, WIDTH)
        directions = [rnn("encoder.context.cell", nn.LSTMCell, WIDTH // 2) for _ in range(2)]
        self.bilstm = at.layer("encoder.context", nn.Bidirectional, *directions)
        self.layer_norm = at.layer("norm", nn.LayerNorm, epsilon=1e-5)
        self.hidden = nn.Dense(WIDTH)
        self.head_dropout = at.layer("head.2", nn.Dropout, DROPOUT, deterministic=True)
        self.classifier = nn.Dense(TAGS)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        at = self.sites
        x = self.embedder(tokens)
        for lstm in self.lstms:
            x = lstm(x)
        x = self.gru(self.dropout(x))
        x = self.bilstm(x, seq_lengths=at.step("encoder.context.lengths", lambda _: None)(tokens))
        x = at.step("head.1", functools.partial(nn.gelu, approximate=False))(self.hidden(self.layer_norm(x)))
        return self.classifier(self.head_dropout(x))


def _gates(weights: Checkpoint, name: str, layer: str, gates: str) -> dict[str, tuple[np.ndarray, ...]]:
    kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    parts = [np.split(weights[f"{name}.{kind}_{layer}"], len(gates)) for kind in kinds]
    return dict(zip(gates, zip(*parts, strict=True), strict=True))


def _lstm(weights: Checkpoint, name: str, layer: str) -> dict[str, Any]:
    cell = {}
    for gate, (w_ih, w_hh, b_ih, b_hh) in _gates(weights, name, layer, "ifgo").items():
        cell[f"i{gate}"] = {"kernel": w_ih.T}
        cell[f"h{gate}"] = {"kernel": w_hh.T, "bias": b_ih + b_hh}
    return {"cell": cell}


def _gru(weights: Checkpoint, name: str) -> dict[str, Any]:
    cell = {}
    for gate, (w_ih, w_hh, b_ih, b_hh) in _gates(weights, name, "l0", "rzn").items():
        # The reset gate multiplies the candidate's hidden bias, so that one cannot be folded.
        cell[f"i{gate}"] = {"kernel": w_ih.T, "bias": b_ih if gate == "n" else b_ih + b_hh}
        cell[f"h{gate}"] = {"kernel": w_hh.T, "bias": b_hh} if gate == "n" else {"kernel": w_hh.T}
    return {"cell": cell}


@functools.cache
def _initial() -> dict[str, Any]:
    return SequenceTagger(Sites()).init(jax.random.key(0), inputs())


def build(weights: Checkpoint, dtype: str, sites: Sites) -> nn.Module:
    params = {
        "embedder": {"embedding": weights["embed.weight"]},
        **{f"lstms_{i}": _lstm(weights, "encoder.lstm", f"l{i}") for i in range(2)},
        "gru": _gru(weights, "encoder.gru"),
        "bilstm": {
            "forward_rnn": _lstm(weights, "encoder.context", "l0"),
            "backward_rnn": _lstm(weights, "encoder.context", "l0_reverse"),
        },
        "layer_norm": norm(weights, "norm"),
        "hidden": dense(weights, "head.0"),
        "classifier": dense(weights, "head.3"),
    }
    variables = restored({"params": params}, _initial(), dtype)
    return SequenceTagger(sites, dtype).bind(variables, rngs={"dropout": jax.random.key(1)})
