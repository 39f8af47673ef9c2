"""The GPT as a subclassed Keras model, with the stock attention layer and gelu fused into a Dense."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from ports.checkpoint import Checkpoint
from ports.fault import Sites
from ports.keras_weights import assign, dense, norm, policy
from ports.transformer.original import DEPTH, DROPOUT, HEADS, HIDDEN, POSITIONS, VOCABULARY, WIDTH, inputs


class TransformerDecoder(keras.Layer):
    def __init__(self, at: Sites, name: str) -> None:
        super().__init__(name=name)
        self.attention_norm = at.layer("ln_1", layers.LayerNormalization, epsilon=1e-5, name="attention_norm")
        self.attention = at.layer("attn", layers.MultiHeadAttention, HEADS, WIDTH // HEADS, name="attention")
        self.attention_dropout = at.layer("attn.drop", layers.Dropout, DROPOUT, name="attention_dropout")
        self.ffn_norm = at.layer("ln_2", layers.LayerNormalization, epsilon=1e-5, name="ffn_norm")
        self.ffn = keras.Sequential(
            [
                at.layer("mlp.fc", layers.Dense, HIDDEN, activation="gelu", name="intermediate"),
                at.layer("mlp.proj", layers.Dense, WIDTH, name="output"),
                at.layer("mlp.drop", layers.Dropout, DROPOUT, name="dropout"),
            ],
            name="ffn",
        )
        self.add_attention, self.add_ffn = at.step("add_1", ops.add), at.step("add_2", ops.add)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.attention.build(input_shape, input_shape)
        for layer in (self.attention_norm, self.ffn_norm, self.ffn):
            layer.build((None, None, input_shape[-1]))

    def call(self, x: Any, padding: Any) -> Any:
        y = self.attention_norm(x)
        y = self.attention(y, y, attention_mask=padding, use_causal_mask=True)
        x = self.add_attention(x, self.attention_dropout(y))
        return self.add_ffn(x, self.ffn(self.ffn_norm(x)))


class LanguageModel(keras.Model):
    def __init__(self, at: Sites) -> None:
        super().__init__(name="language_model")
        self.token_embedding = layers.Embedding(VOCABULARY, WIDTH, name="token_embedding")
        self.position_embedding = layers.Embedding(POSITIONS, WIDTH, name="position_embedding")
        self.dropout = at.layer("drop", layers.Dropout, DROPOUT, name="embedding_dropout")
        self.decoders = [TransformerDecoder(at.within(f"blocks.{i}"), f"decoder_{i}") for i in range(DEPTH)]
        self.final_norm = at.layer("ln_f", layers.LayerNormalization, epsilon=1e-5, name="final_norm")

    def build(self, input_shape: tuple[int, ...]) -> None:
        for layer in (self.token_embedding, self.position_embedding, *self.decoders, self.final_norm):
            layer.build((*input_shape, WIDTH))

    def call(self, tokens: Any, attention_mask: Any) -> Any:
        x = self.token_embedding(tokens) + self.position_embedding(ops.arange(ops.shape(tokens)[1]))
        x = self.dropout(x)
        padding = ops.cast(attention_mask, "bool")[:, None, :]
        for decoder in self.decoders:
            x = decoder(x, padding)
        return ops.matmul(self.final_norm(x), ops.transpose(self.token_embedding.embeddings))


def _attention(weights: Checkpoint, name: str) -> list[np.ndarray]:
    kernel, bias = dense(weights, f"{name}.qkv")
    kernel, bias = kernel.reshape(WIDTH, 3, HEADS, -1), bias.reshape(3, HEADS, -1)
    out_kernel, out_bias = dense(weights, f"{name}.proj")
    projections = [value for i in range(3) for value in (kernel[:, i], bias[i])]
    return [*projections, out_kernel.reshape(HEADS, -1, WIDTH), out_bias]


def build(weights: Checkpoint, dtype: str, sites: Sites) -> keras.Model:
    with policy(dtype):
        model = LanguageModel(sites)
        model.build(inputs()[0].shape)
    assign(model.token_embedding, [weights["wte.weight"]])
    assign(model.position_embedding, [weights["wpe.weight"]])
    for i, decoder in enumerate(model.decoders):
        assign(decoder.attention_norm, norm(weights, f"blocks.{i}.ln_1"))
        assign(decoder.attention, _attention(weights, f"blocks.{i}.attn"))
        assign(decoder.ffn_norm, norm(weights, f"blocks.{i}.ln_2"))
        assign(decoder.ffn, dense(weights, f"blocks.{i}.mlp.fc") + dense(weights, f"blocks.{i}.mlp.proj"))
    assign(model.final_norm, norm(weights, "ln_f"))
    return model
