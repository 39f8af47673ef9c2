"""The faults that `compare` may be tuned on."""

from functools import partial
from typing import Any

import jax
import keras
import numpy as np
from flax import linen as nn
from keras import ops

from ports.checkpoint import missed, reordered
from ports.convnet.original import WIDE
from ports.fault import Fault
from ports.mistakes import AlwaysDropout, keras_tanh_gelu
from ports.transformer.original import HEADS


def _heads_interleaved(weight: np.ndarray) -> np.ndarray:
    """Rows read as (head, qkv), as GPT-NeoX stores them, though they are (qkv, head)."""
    return weight.reshape(HEADS, 3, -1).swapaxes(0, 1).reshape(weight.shape)


def _columns_as_they_were(weight: np.ndarray) -> np.ndarray:
    """Cancels the port's `for_channels_last`."""
    return weight.reshape(len(weight), -1, WIDE).swapaxes(1, 2).reshape(weight.shape)


def _gelu_with_constant_gate(x: Any) -> Any:
    return x * ops.stop_gradient(0.5 + 0.5 * ops.erf(x * 0.5**0.5))


class CausalOnlyAttention(keras.layers.MultiHeadAttention):
    def call(self, query: Any, value: Any, attention_mask: Any = None, use_causal_mask: bool = False) -> Any:
        return super().call(query, value, use_causal_mask=use_causal_mask)


fault = partial(Fault, net="transformer", framework="flax")
FAULTS = [
    fault("default_eps", reason="eps", layer="blocks.0.ln_1", code={"blocks.0.ln_1": {"epsilon": 1e-6}}),
    fault("default_gelu", reason="tanh form", layer="blocks.1.mlp.act", code={"blocks.1.mlp.act": nn.gelu}),
    fault("no_causal_mask", reason="mask", layer="blocks.2.attn", code={"blocks.2.attn.mask": lambda _, pad: pad}),
    fault(
        "output_projection_transposed",
        reason="transposed weight",
        layer="blocks.1.attn.proj",
        weights={"blocks.1.attn.proj.weight": np.transpose},
    ),
    fault(
        "heads_interleaved",
        reason="permuted weight",
        layer="blocks.0.attn.qkv",
        weights={"blocks.0.attn.qkv.*": _heads_interleaved},
    ),
    fault("no_attention_scale", reason=None, layer="blocks.1.attn", code={"blocks.1.attn.scale": 1.0}),
]

fault = partial(Fault, net="transformer", framework="keras")
FAULTS += [
    fault("default_eps", reason="eps", layer="ln_f", code={"ln_f": {"epsilon": 1e-3}}),
    fault(
        "approximate_gelu",
        reason="tanh form",
        layer="blocks.2.mlp.act",
        code={"blocks.2.mlp.fc": {"activation": keras_tanh_gelu}},
    ),
    fault("no_padding_mask", reason="mask", layer="blocks.0.attn", code={"blocks.0.attn": CausalOnlyAttention}),
    fault("dropout_on", reason="training mode", layer="blocks.1.mlp.drop", code={"blocks.1.mlp.drop": AlwaysDropout}),
    fault("positions_not_loaded", reason="weight not loaded", layer="wpe", weights={"wpe.weight": missed}),
    fault(
        "gelu_gate_has_no_gradient",
        reason=None,
        layer="blocks.1.mlp.act",
        stage="backward",
        code={"blocks.1.mlp.fc": {"activation": _gelu_with_constant_gate}},
    ),
]

fault = partial(Fault, net="convnet", framework="flax")
FAULTS += [
    fault("stem_pads_same", reason="padding", layer="conv1", code={"conv1": {"padding": "SAME"}}),
    fault(
        "batch_statistics",
        reason="training mode",
        layer="layer2.0.bn1",
        code={"layer2.0.bn1": {"use_running_average": False}},
    ),
    fault(
        "flatten_order",
        reason="permuted weight",
        layer="classifier.0",
        weights={"classifier.0.weight": _columns_as_they_were},
    ),
    fault(
        "running_variance_missed",
        reason="weight not loaded",
        layer="layer1.1.bn2",
        weights={"layer1.1.bn2.running_var": missed},
    ),
    fault("default_eps", reason="eps", layer="layer2.1.bn1", code={"layer2.1.bn1": {"epsilon": 1e-5}}),
    fault(
        "shortcut_has_no_gradient",
        reason=None,
        layer="layer1.1",
        stage="backward",
        code={"layer1.1.add": lambda shortcut, y: jax.lax.stop_gradient(shortcut) + y},
    ),
]

fault = partial(Fault, net="convnet", framework="keras")
FAULTS += [
    fault("default_eps", reason="eps", layer="layer1.0.bn1", code={"layer1.0.bn1": {"epsilon": 1e-3}}),
    fault("pool_pads_same", reason="padding", layer="maxpool", code={"maxpool.pads_first": False}),
    fault(
        "strided_conv_pads_same", reason="padding", layer="layer2.0.conv1", code={"layer2.0.conv1.pads_first": False}
    ),
    fault(
        "kernel_flipped",
        reason="permuted weight",
        layer="layer1.1.conv1",
        weights={"layer1.1.conv1.weight": partial(np.flip, axis=(2, 3))},
    ),
    fault(
        "pointwise_transposed",
        reason="transposed weight",
        layer="layer2.1.pointwise",
        weights={"layer2.1.pointwise.weight": lambda weight: weight.swapaxes(0, 1)},
    ),
    fault("last_bias_missed", reason="weight not loaded", layer="classifier.3", weights={"classifier.3.bias": missed}),
]

fault = partial(Fault, net="recurrent", framework="flax")
FAULTS += [
    fault(
        "lstm_gates_igfo", reason="gate order", layer="encoder.lstm", weights={"encoder.lstm.*": reordered(0, 2, 1, 3)}
    ),
    fault("gru_gates_zrn", reason="gate order", layer="encoder.gru", weights={"encoder.gru.*": reordered(1, 0, 2)}),
    fault(
        "reversal_skips_padding",
        reason="mask",
        layer="encoder.context",
        code={"encoder.context.lengths": lambda tokens: (tokens != 0).sum(axis=1)},
    ),
    fault(
        "recurrent_kernels_transposed",
        reason="transposed weight",
        layer="encoder.gru",
        weights={"encoder.gru.weight_hh_l0": lambda weight: np.concatenate([w.T for w in np.split(weight, 3)])},
    ),
    fault(
        "second_bias_missed",
        reason="weight not loaded",
        layer="encoder.lstm",
        weights={"encoder.lstm.bias_hh_l1": np.zeros_like},
    ),
    fault("default_eps", reason="eps", layer="norm", code={"norm": {"epsilon": 1e-6}}),
]

fault = partial(Fault, net="recurrent", framework="keras")
FAULTS += [
    fault(
        "gru_gates_as_in_torch", reason="gate order", layer="encoder.gru", weights={"encoder.gru.*": reordered(1, 0, 2)}
    ),
    fault("mask_zero", reason="mask", layer="encoder.lstm", code={"embed": {"mask_zero": True}}),
    fault("dropout_on", reason="training mode", layer="encoder.drop", code={"encoder.drop": AlwaysDropout}),
    fault(
        "reverse_direction_not_loaded",
        reason="weight not loaded",
        layer="encoder.context",
        weights={"encoder.context.*_reverse": missed},
    ),
    fault("dense_transposed", reason="transposed weight", layer="head.0", weights={"head.0.weight": np.transpose}),
    fault(
        "hard_sigmoid_gates",
        reason=None,
        layer="encoder.gru",
        code={"encoder.gru": {"recurrent_activation": "hard_sigmoid"}},
    ),
]
