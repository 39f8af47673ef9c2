"""The tagger as a Sequential Keras model."""

import keras
import numpy as np
from keras import layers

from ports.checkpoint import Checkpoint, reordered
from ports.fault import Sites
from ports.keras_weights import assign, dense, norm, policy
from ports.recurrent.original import DROPOUT, EMBEDDING, TAGS, VOCABULARY, WIDTH

KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
# The default initializer is orthogonal, and TensorFlow has no QR in bfloat16.
RECURRENT = {"return_sequences": True, "recurrent_initializer": "glorot_uniform"}


def _model(at: Sites) -> keras.Sequential:
    direction = at.layer("encoder.context.cell", layers.LSTM, WIDTH // 2, **RECURRENT, name="lstm")
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            at.layer("embed", layers.Embedding, VOCABULARY, EMBEDDING, name="embedding"),
            at.layer("encoder.lstm.0", layers.LSTM, WIDTH, **RECURRENT, name="lstm_1"),
            at.layer("encoder.lstm.1", layers.LSTM, WIDTH, **RECURRENT, name="lstm_2"),
            at.layer("encoder.drop", layers.Dropout, DROPOUT, name="dropout_1"),
            at.layer("encoder.gru", layers.GRU, WIDTH, **RECURRENT, name="gru"),
            at.layer("encoder.context", layers.Bidirectional, direction, name="bidirectional"),
            at.layer("norm", layers.LayerNormalization, epsilon=1e-5, name="layer_normalization"),
            at.layer("head.0", layers.Dense, WIDTH, activation="gelu", name="dense"),
            at.layer("head.2", layers.Dropout, DROPOUT, name="dropout_2"),
            layers.Dense(TAGS, name="tags"),
        ],
        name="tagger",
    )


def _lstm(weights: Checkpoint, name: str, layer: str) -> list[np.ndarray]:
    w_ih, w_hh, b_ih, b_hh = (weights[f"{name}.{kind}_{layer}"] for kind in KINDS)
    return [w_ih.T, w_hh.T, b_ih + b_hh]


def _gru(weights: Checkpoint, name: str) -> list[np.ndarray]:
    """torch has the reset gate first, and Keras the update gate."""
    w_ih, w_hh, b_ih, b_hh = (reordered(1, 0, 2)(weights[f"{name}.{kind}_l0"]) for kind in KINDS)
    return [w_ih.T, w_hh.T, np.stack([b_ih, b_hh])]


def build(weights: Checkpoint, dtype: str, sites: Sites) -> keras.Model:
    with policy(dtype):
        model = _model(sites)
    converted = {
        "embedding": [weights["embed.weight"]],
        "lstm_1": _lstm(weights, "encoder.lstm", "l0"),
        "lstm_2": _lstm(weights, "encoder.lstm", "l1"),
        "gru": _gru(weights, "encoder.gru"),
        "bidirectional": _lstm(weights, "encoder.context", "l0") + _lstm(weights, "encoder.context", "l0_reverse"),
        "layer_normalization": norm(weights, "norm"),
        "dense": dense(weights, "head.0"),
        "tags": dense(weights, "head.3"),
    }
    for name, values in converted.items():
        assign(model.get_layer(name), values)
    return model
