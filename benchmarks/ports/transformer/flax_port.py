"""The GPT in flax linen, with separate query, key and value layers and attention written out."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from ports.checkpoint import Checkpoint
from ports.fault import Sites
from ports.flax_weights import dense, norm, restored
from ports.transformer.original import DEPTH, DROPOUT, HEADS, HIDDEN, POSITIONS, VOCABULARY, WIDTH, inputs

PROJECTIONS = ("query", "key", "value")


class SelfAttention(nn.Module):
    sites: Sites

    @nn.compact
    def __call__(self, x: jax.Array, padding: jax.Array) -> jax.Array:
        at = self.sites
        q, k, v = (nn.Dense(WIDTH, name=name)(x).reshape(*x.shape[:2], HEADS, -1) for name in PROJECTIONS)
        mask = at.step("mask", nn.combine_masks)(nn.make_causal_mask(padding), padding[:, None, None, :])
        scores = jnp.einsum("bqhd,bkhd->bhqk", q * at.step("scale", q.shape[-1] ** -0.5), k)
        weights = nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min))
        y = jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape)
        return at.layer("drop", nn.Dropout, DROPOUT, deterministic=True)(nn.Dense(WIDTH, name="out")(y))


class DecoderLayer(nn.Module):
    sites: Sites

    @nn.compact
    def __call__(self, x: jax.Array, padding: jax.Array) -> jax.Array:
        at = self.sites
        y = at.layer("ln_1", nn.LayerNorm, epsilon=1e-5, name="attention_norm")(x)
        x = at.step("add_1", jnp.add)(x, SelfAttention(at.within("attn"), name="attention")(y, padding))
        y = at.layer("ln_2", nn.LayerNorm, epsilon=1e-5, name="mlp_norm")(x)
        y = at.step("mlp.act", functools.partial(nn.gelu, approximate=False))(nn.Dense(HIDDEN, name="wi")(y))
        y = at.layer("mlp.drop", nn.Dropout, DROPOUT, deterministic=True)(nn.Dense(WIDTH, name="wo")(y))
        return at.step("add_2", jnp.add)(x, y)


class Decoder(nn.Module):
    sites: Sites

    @nn.compact
    def __call__(self, tokens: jax.Array, attention_mask: jax.Array) -> jax.Array:
        at = self.sites
        embed = nn.Embed(VOCABULARY, WIDTH, name="token_embed")
        positions = self.param("pos_embedding", nn.initializers.normal(0.02), (1, POSITIONS, WIDTH))
        x = at.layer("drop", nn.Dropout, DROPOUT, deterministic=True)(embed(tokens) + positions[:, : tokens.shape[1]])
        for i in range(DEPTH):
            x = DecoderLayer(at.within(f"blocks.{i}"), name=f"layer_{i}")(x, attention_mask > 0)
        return embed.attend(at.layer("ln_f", nn.LayerNorm, epsilon=1e-5, name="final_norm")(x))


def _layer(weights: Checkpoint, block: str) -> dict[str, Any]:
    qkv = dense(weights, f"{block}.attn.qkv")
    split = zip(PROJECTIONS, np.split(qkv["kernel"], 3, axis=1), np.split(qkv["bias"], 3), strict=True)
    attention = {name: {"kernel": kernel, "bias": bias} for name, kernel, bias in split}
    return {
        "attention_norm": norm(weights, f"{block}.ln_1"),
        "attention": {**attention, "out": dense(weights, f"{block}.attn.proj")},
        "mlp_norm": norm(weights, f"{block}.ln_2"),
        "wi": dense(weights, f"{block}.mlp.fc"),
        "wo": dense(weights, f"{block}.mlp.proj"),
    }


@functools.cache
def _initial() -> dict[str, Any]:
    return Decoder(Sites()).init(jax.random.key(0), *inputs())


def build(weights: Checkpoint, dtype: str, sites: Sites) -> nn.Module:
    params = {
        "token_embed": {"embedding": weights["wte.weight"]},
        "pos_embedding": weights["wpe.weight"][None],
        **{f"layer_{i}": _layer(weights, f"blocks.{i}") for i in range(DEPTH)},
        "final_norm": norm(weights, "ln_f"),
    }
    return Decoder(sites).bind(restored({"params": params}, _initial(), dtype), rngs={"dropout": jax.random.key(1)})
