"""The layers that may be looked at while the judge is being changed."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import timm.layers
import torch
import transformers
from flax import linen, nnx
from timm.models import swin_transformer, vision_transformer
from transformers import activations
from transformers.models.bert import modeling_bert as bert
from transformers.models.gemma import modeling_gemma as gemma
from transformers.models.llama import modeling_llama as llama
from transformers.models.mixtral import modeling_mixtral as mixtral
from transformers.models.t5 import modeling_t5 as t5

from layers.layer import Layer, as_op, itself, versus
from layers.pairs import DECODER, ENCODER, causal_mask, fused_and_plain, sdpa_and_eager
from layers.seeded import (
    KEY,
    array,
    tensor,
    tokens,
    trained_equinox,
    trained_keras,
    trained_linen,
    trained_nnx,
    trained_torch,
)


def _llama_decoder_layer() -> Layer:
    x = tensor(2, 10, 32)
    rotary = llama.LlamaRotaryEmbedding(llama.LlamaConfig(**DECODER))
    return sdpa_and_eager(
        lambda **how: llama.LlamaDecoderLayer(llama.LlamaConfig(**DECODER, **how), 0),
        hidden_states=x,
        attention_mask=causal_mask(10),
        position_embeddings=rotary(x, torch.arange(10)[None]),
    )


def _linen_layer_norm_variances() -> Layer:
    x = array(6, 48)
    fast, careful = (trained_linen(linen.LayerNorm(use_fast_variance=fast), x) for fast in (True, False))
    return versus(fast, careful, x)


def _nnx_attention() -> Layer:
    module = trained_nnx(nnx.MultiHeadAttention(4, 32, decode=False, rngs=nnx.Rngs(0)))
    return itself(module, inputs_q=array(2, 9, 32), mask=jnp.tri(9, dtype=bool)[None, None])


def _linen_gru_cell() -> Layer:
    inputs = jnp.tanh(array(5, 16)), array(5, 12, seed=1)
    return itself(trained_linen(linen.GRUCell(16), *inputs), *inputs)


def _keras_attention() -> Layer:
    inputs = array(2, 7, 24), array(2, 9, 24, seed=1)
    return itself(trained_keras(keras.layers.MultiHeadAttention(3, 8), *inputs), *inputs)


LAYERS: dict[str, Callable[[], Layer]] = {
    "torch.LayerNorm": lambda: as_op("layer_norm", trained_torch(torch.nn.LayerNorm(64)), tensor(6, 64)),
    "torch.GroupNorm": lambda: as_op("group_norm", trained_torch(torch.nn.GroupNorm(4, 12)), tensor(2, 12, 5, 6)),
    "torch.TransformerEncoderLayer": lambda: itself(
        trained_torch(torch.nn.TransformerEncoderLayer(32, 4, 48, batch_first=True)), tensor(2, 10, 32)
    ),
    "transformers.LlamaRMSNorm": lambda: as_op("rms_norm", trained_torch(llama.LlamaRMSNorm(64)), tensor(6, 64)),
    "transformers.GemmaRMSNorm": lambda: as_op("rms_norm", trained_torch(gemma.GemmaRMSNorm(64)), tensor(6, 64)),
    "transformers.T5LayerNorm": lambda: versus(
        trained_torch(t5.T5LayerNorm(64)), trained_torch(torch.nn.RMSNorm(64, eps=1e-6)), tensor(6, 64)
    ),
    "transformers.NewGELUActivation": lambda: as_op("gelu_tanh", activations.NewGELUActivation(), tensor(6, 64)),
    "transformers.QuickGELUActivation": lambda: as_op("gelu_sigmoid", activations.QuickGELUActivation(), tensor(6, 64)),
    "transformers.LlamaMLP": lambda: itself(
        trained_torch(llama.LlamaMLP(llama.LlamaConfig(**DECODER))), tensor(2, 10, 32)
    ),
    "transformers.LlamaDecoderLayer": _llama_decoder_layer,
    "transformers.BertLayer": lambda: sdpa_and_eager(
        lambda **how: bert.BertLayer(bert.BertConfig(**ENCODER, **how)), tensor(2, 10, 32)
    ),
    "transformers.MistralModel": lambda: sdpa_and_eager(
        lambda **how: transformers.MistralModel(transformers.MistralConfig(**DECODER, sliding_window=6, **how)),
        tokens(2, 10, below=50),
    ),
    "transformers.MixtralSparseMoeBlock": lambda: itself(
        trained_torch(
            mixtral.MixtralSparseMoeBlock(
                mixtral.MixtralConfig(**DECODER, num_local_experts=4, experts_implementation="eager")
            )
        ),
        tensor(2, 10, 32),
    ),
    "timm.RmsNorm": lambda: as_op("rms_norm", trained_torch(timm.layers.RmsNorm(48)), tensor(6, 48)),
    "timm.Mish": lambda: as_op("mish", timm.layers.Mish(), tensor(6, 48)),
    "timm.LayerNorm2d": lambda: itself(trained_torch(timm.layers.LayerNorm2d(12)), tensor(2, 12, 5, 6)),
    "timm.SqueezeExcite": lambda: itself(trained_torch(timm.layers.SqueezeExcite(16, 0.5)), tensor(2, 16, 5, 6)),
    "timm.Block": lambda: fused_and_plain(lambda: vision_transformer.Block(32, 4, 1.5, True), tensor(2, 10, 32)),
    "timm.WindowAttention": lambda: fused_and_plain(
        lambda: swin_transformer.WindowAttention(24, 4, window_size=3), tensor(2, 9, 24)
    ),
    "equinox.LayerNorm": lambda: as_op("layer_norm", trained_equinox(eqx.nn.LayerNorm(48)), array(48)),
    "equinox.Linear": lambda: as_op("linear", trained_equinox(eqx.nn.Linear(24, 10, key=KEY)), array(24)),
    "equinox.MLP": lambda: itself(trained_equinox(eqx.nn.MLP(12, 6, 20, 2, jax.nn.gelu, key=KEY)), array(12)),
    "equinox.MultiheadAttention": lambda: itself(
        trained_equinox(eqx.nn.MultiheadAttention(4, 32, key=KEY)), *(array(9, 32, seed=seed) for seed in range(3))
    ),
    "linen.RMSNorm": lambda: as_op("rms_norm", trained_linen(linen.RMSNorm(), array(6, 48)), array(6, 48)),
    "linen.LayerNorm": _linen_layer_norm_variances,
    "linen.GRUCell": _linen_gru_cell,
    "nnx.LayerNorm": lambda: as_op("layer_norm", trained_nnx(nnx.LayerNorm(48, rngs=nnx.Rngs(0))), array(6, 48)),
    "nnx.Linear": lambda: as_op("linear", trained_nnx(nnx.Linear(24, 10, rngs=nnx.Rngs(0))), array(6, 24)),
    "nnx.MultiHeadAttention": _nnx_attention,
    "keras.LayerNormalization": lambda: as_op(
        "layer_norm", trained_keras(keras.layers.LayerNormalization(), array(6, 48)), array(6, 48)
    ),
    "keras.MultiHeadAttention": _keras_attention,
}
