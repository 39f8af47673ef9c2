"""The paired layers that the author of each port would write out, to compare their outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ports.convnet.original import BLOCKS
from ports.transformer.original import DEPTH, WIDTH

OUTPUT = ""  # the name of a model as a whole


@dataclass(frozen=True)
class Paired:
    layers: tuple[str, ...]  # the port's, as paths joined by /
    layout: Callable[..., np.ndarray] = np.asarray  # from their outputs to the original's


Table = Mapping[str, Paired]


def _channels_first(x: np.ndarray) -> np.ndarray:
    return np.moveaxis(x, -1, 1)


def _fused(*projections: np.ndarray) -> np.ndarray:
    return np.concatenate([x.reshape(*x.shape[:2], WIDTH) for x in projections], axis=-1)


def _table(names: Mapping[str, str], layout: Callable[..., np.ndarray] = np.asarray) -> dict[str, Paired]:
    return {original: Paired((port,), layout) for original, port in names.items()}


def _blocks(layer: str, names: Mapping[str, str]) -> dict[str, Paired]:
    table = {}
    for i in range(DEPTH):
        ours, theirs = f"blocks.{i}", f"{layer}_{i}"
        table |= _table({ours: theirs, **{f"{ours}.{a}": f"{theirs}/{b}" for a, b in names.items()}})
        qkv = tuple(f"{theirs}/attention/{name}" for name in ("query", "key", "value"))
        table[f"{ours}.attn.qkv"] = Paired(qkv, _fused)
    return table


def _transformer_flax() -> Table:
    block = {
        "ln_1": "attention_norm",
        "attn.proj": "attention/out",
        "attn.drop": "attention/Dropout_0",
        "attn": "attention",
        "ln_2": "mlp_norm",
        "mlp.fc": "wi",
        "mlp.proj": "wo",
        "mlp.drop": "Dropout_0",
    }
    ends = {"wte": "token_embed", "drop": "Dropout_0", "ln_f": "final_norm", "head": OUTPUT}
    return _table(ends) | _blocks("layer", block)


def _transformer_keras() -> Table:
    block = {
        "ln_1": "attention_norm",
        "attn.proj": "attention/attention_output",
        "attn.drop": "attention_dropout",
        "ln_2": "ffn_norm",
        "mlp.act": "ffn/intermediate",
        "mlp.proj": "ffn/output",
        "mlp.drop": "ffn/dropout",
        "mlp": "ffn",
    }
    ends = {"wte": "token_embedding", "wpe": "position_embedding", "drop": "embedding_dropout", "ln_f": "final_norm"}
    return _table({**ends, "head": OUTPUT}) | _blocks("decoder", block)


def _convnet_flax() -> Table:
    units = {
        "stem": ("conv1", "bn1"),
        "trunk/layers/2/projection": ("layer2.0.downsample.0", "layer2.0.downsample.1"),
        "trunk/layers/3/spatial": ("layer2.1.depthwise", "layer2.1.bn1"),
        "trunk/layers/3/mix": ("layer2.1.pointwise", "layer2.1.bn2"),
    }
    maps = {"layer2.1": "trunk/layers/3"}
    for i, (name, *_) in enumerate(BLOCKS):
        maps[name] = f"trunk/layers/{i}"
        units[f"trunk/layers/{i}/first"] = (f"{name}.conv1", f"{name}.bn1")
        units[f"trunk/layers/{i}/second"] = (f"{name}.conv2", f"{name}.bn2")
    for unit, (conv, bn) in units.items():
        maps |= {conv: f"{unit}/conv", bn: f"{unit}/norm"}
    head = {"classifier.0": "hidden", "classifier.2": "dropout", "classifier.3": "logits"}
    return _table(maps, _channels_first) | _table(head)


def _convnet_keras() -> Table:
    from ports.convnet.keras_port import SOURCES  # Keras is slow to import

    maps = {"relu": "stem_relu", "maxpool": "pool", "avgpool": "avg_pool"}
    maps |= {"layer2.1.act": "block4_activation", "layer2.1": "block4_out"}
    for i, (name, *_) in enumerate(BLOCKS, 1):
        maps |= {f"{name}.relu": f"block{i}_1_relu", name: f"block{i}_out"}
    for unit, (conv, bn) in SOURCES.items():
        maps |= {conv: f"{unit}_conv", bn: f"{unit}_bn"}
    head = {"classifier.1": "fc", "classifier.2": "top_dropout", "classifier.3": "predictions"}
    return _table(maps, _channels_first) | _table(head)


def _recurrent_flax() -> Table:
    encoder = {"encoder.lstm": "lstms_1", "encoder.drop": "dropout", "encoder.gru": "gru", "encoder.context": "bilstm"}
    head = {"norm": "layer_norm", "head.0": "hidden", "head.2": "head_dropout", "head.3": "classifier"}
    return _table({"embed": "embedder", **encoder, **head})


def _recurrent_keras() -> Table:
    encoder = {"lstm": "lstm_2", "drop": "dropout_1", "gru": "gru", "context": "bidirectional"}
    head = {"norm": "layer_normalization", "head.1": "dense", "head.2": "dropout_2", "head.3": "tags"}
    return _table({"embed": "embedding", **{f"encoder.{a}": b for a, b in encoder.items()}, **head})


TABLES: Mapping[tuple[str, str], Callable[[], Table]] = {
    ("transformer", "flax"): _transformer_flax,
    ("transformer", "keras"): _transformer_keras,
    ("convnet", "flax"): _convnet_flax,
    ("convnet", "keras"): _convnet_keras,
    ("recurrent", "flax"): _recurrent_flax,
    ("recurrent", "keras"): _recurrent_keras,
}
