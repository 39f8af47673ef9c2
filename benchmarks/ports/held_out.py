"""Faults that are a fair measure only while `compare` is not tuned on them. Do not read them while working on it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from flax import linen as nn

from ports.checkpoint import missed, reordered
from ports.fault import Fault
from ports.mistakes import keras_tanh_gelu


@jax.custom_jvp
def _swish_with_relu_gradient(x: jax.Array) -> jax.Array:
    return jax.nn.swish(x)


_swish_with_relu_gradient.defjvps(lambda dx, _, x: jnp.where(x > 0, dx, 0))


class BatchStatistics(keras.layers.BatchNormalization):
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        return super().call(inputs, training=True, mask=mask)


def _one_key_ahead(causal: jax.Array, padding: jax.Array) -> jax.Array:
    return nn.combine_masks(jnp.tril(jnp.ones_like(causal), 1), padding)


fault = partial(Fault, net="transformer", framework="flax", held_out=True)
FAULTS = [
    fault("mask_off_by_one", reason="mask", layer="blocks.1.attn", code={"blocks.1.attn.mask": _one_key_ahead}),
    fault(
        "dropout_on",
        reason="training mode",
        layer="blocks.0.attn.drop",
        code={"blocks.0.attn.drop": {"deterministic": False}},
    ),
    fault(
        "norm_scale_missed", reason="weight not loaded", layer="blocks.2.ln_2", weights={"blocks.2.ln_2.weight": missed}
    ),
]

fault = partial(Fault, net="transformer", framework="keras", held_out=True)
FAULTS += [
    fault("eps_of_bert", reason="eps", layer="blocks.1.ln_2", code={"blocks.1.ln_2": {"epsilon": 1e-12}}),
    fault(
        "q_and_k_swapped",
        reason="permuted weight",
        layer="blocks.2.attn.qkv",
        weights={"blocks.2.attn.qkv.*": reordered(1, 0, 2)},
    ),
    fault("no_residual", reason=None, layer="blocks.0", code={"blocks.0.add_2": lambda _, y: y}),
]

fault = partial(Fault, net="convnet", framework="flax", held_out=True)
FAULTS += [
    fault(
        "depthwise_pads_by_reflection",
        reason="padding",
        layer="layer2.1.depthwise",
        code={"layer2.1.depthwise": {"padding": "REFLECT"}},
    ),
    fault(
        "height_and_width_swapped",
        reason="transposed weight",
        layer="layer1.0.conv2",
        weights={"layer1.0.conv2.weight": lambda weight: weight.swapaxes(2, 3)},
    ),
    fault(
        "swish_has_relu_gradient",
        reason=None,
        layer="layer2.1.act",
        stage="backward",
        code={"layer2.1.act": _swish_with_relu_gradient},
    ),
]

fault = partial(Fault, net="convnet", framework="keras", held_out=True)
FAULTS += [
    fault("stem_pads_same", reason="padding", layer="conv1", code={"conv1.pads_first": False}),
    fault("batch_statistics", reason="training mode", layer="layer1.1.bn1", code={"layer1.1.bn1": BatchStatistics}),
    fault(
        "shortcut_mean_missed",
        reason="weight not loaded",
        layer="layer2.0.downsample.1",
        weights={"layer2.0.downsample.1.running_mean": missed},
    ),
]

fault = partial(Fault, net="recurrent", framework="flax", held_out=True)
FAULTS += [
    fault(
        "reverse_gates_iofg",
        reason="gate order",
        layer="encoder.context",
        weights={"encoder.context.*_reverse": reordered(0, 3, 1, 2)},
    ),
    fault("default_gelu", reason="tanh form", layer="head.1", code={"head.1": nn.gelu}),
    fault(
        "last_kernel_reshaped",
        reason="permuted weight",
        layer="head.3",
        weights={"head.3.weight": lambda weight: np.reshape(weight, weight.shape[::-1]).T},
    ),
]

fault = partial(Fault, net="recurrent", framework="keras", held_out=True)
FAULTS += [
    fault(
        "second_lstm_gates_ifog",
        reason="gate order",
        layer="encoder.lstm",
        weights={"encoder.lstm.*_l1": reordered(0, 1, 3, 2)},
    ),
    fault("default_eps", reason="eps", layer="norm", code={"norm": {"epsilon": 1e-3}}),
    fault("approximate_gelu", reason="tanh form", layer="head.1", code={"head.0": {"activation": keras_tanh_gelu}}),
]
