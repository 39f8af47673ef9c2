"""Layers to be run only once the judge is final. One that has prompted a change belongs in `development`."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import keras
import timm.layers
import torch
import transformers
from flax import linen, nnx
from timm.models import beit, convnext
from transformers import activations
from transformers.models.clip import modeling_clip as clip
from transformers.models.cohere import modeling_cohere as cohere
from transformers.models.gpt2 import modeling_gpt2 as gpt2
from transformers.models.olmo2 import modeling_olmo2 as olmo2

from layers.layer import Layer, as_op, itself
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

LAYERS: dict[str, Callable[[], Layer]] = {
    "torch.GRU": lambda: itself(trained_torch(torch.nn.GRU(12, 16, batch_first=True)), tensor(3, 7, 12)),
    "transformers.Olmo2RMSNorm": lambda: as_op("rms_norm", trained_torch(olmo2.Olmo2RMSNorm(56)), tensor(6, 56)),
    "transformers.CohereLayerNorm": lambda: as_op(
        "layer_norm", trained_torch(cohere.CohereLayerNorm(56)), tensor(6, 56)
    ),
    "transformers.FastGELUActivation": lambda: as_op("gelu_tanh", activations.FastGELUActivation(), tensor(6, 56)),
    "transformers.GPT2MLP": lambda: itself(
        trained_torch(gpt2.GPT2MLP(48, gpt2.GPT2Config(n_embd=32, n_head=4))), tensor(2, 10, 32)
    ),
    "transformers.CLIPEncoderLayer": lambda: sdpa_and_eager(
        lambda **how: clip.CLIPEncoderLayer(clip.CLIPTextConfig(**ENCODER, **how)), tensor(2, 10, 32), causal_mask(10)
    ),
    "transformers.Qwen3Model": lambda: sdpa_and_eager(
        lambda **how: transformers.Qwen3Model(transformers.Qwen3Config(**DECODER, **how)), tokens(2, 10, below=50)
    ),
    "timm.HardSwish": lambda: as_op("hard_swish", timm.layers.HardSwish(), tensor(6, 40)),
    "timm.SwiGLU": lambda: itself(trained_torch(timm.layers.SwiGLU(24, 40)), tensor(2, 10, 24)),
    "timm.ConvNeXtBlock": lambda: itself(
        trained_torch(convnext.ConvNeXtBlock(12, kernel_size=3, use_grn=True)), tensor(2, 12, 5, 6)
    ),
    "timm.AttentionPoolLatent": lambda: fused_and_plain(
        lambda: timm.layers.AttentionPoolLatent(32, num_heads=4), tensor(2, 10, 32)
    ),
    "timm.beit.Attention": lambda: fused_and_plain(
        lambda: beit.Attention(24, 4, qkv_bias=True, window_size=(3, 3)), tensor(2, 10, 24)
    ),
    "equinox.RMSNorm": lambda: as_op("rms_norm", trained_equinox(eqx.nn.RMSNorm(40, use_bias=False)), array(40)),
    "equinox.GRUCell": lambda: itself(
        trained_equinox(eqx.nn.GRUCell(12, 16, key=KEY)), array(12), jnp.tanh(array(16, seed=1))
    ),
    "equinox.Conv2d": lambda: itself(trained_equinox(eqx.nn.Conv2d(4, 6, 3, padding=1, key=KEY)), array(4, 7, 8)),
    "linen.Dense": lambda: as_op("linear", trained_linen(linen.Dense(10), array(6, 24)), array(6, 24)),
    "linen.MultiHeadDotProductAttention": lambda: itself(
        trained_linen(linen.MultiHeadDotProductAttention(4), array(2, 9, 32)), array(2, 9, 32)
    ),
    "nnx.RMSNorm": lambda: as_op("rms_norm", trained_nnx(nnx.RMSNorm(40, rngs=nnx.Rngs(0))), array(6, 40)),
    "nnx.GroupNorm": lambda: itself(trained_nnx(nnx.GroupNorm(12, 3, rngs=nnx.Rngs(0))), array(2, 5, 6, 12)),
    "keras.SeparableConv1D": lambda: itself(
        trained_keras(keras.layers.SeparableConv1D(6, 3, activation="silu"), array(2, 11, 8)), array(2, 11, 8)
    ),
}
