"""Seeded inputs, and weights like those of a trained layer: a fresh norm's ones and zeros would hide mistakes."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import numpy as np
import torch
from flax import nnx

KEY = jax.random.key(0)


def _normal(shape: tuple[int, ...], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def tensor(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.from_numpy(_normal(shape, 1000 + seed))


def array(*shape: int, seed: int = 0) -> jax.Array:
    return jnp.asarray(_normal(shape, 1000 + seed))


def tokens(*shape: int, below: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(below, size=shape))


def _moved(value: Any, seed: int) -> jax.Array:
    """Off the initial value, whose scale the library chose."""
    return value + 0.1 * _normal(value.shape, seed)


def trained_torch(module: Any) -> Any:
    """In eval mode. Modules with the same parameters get the same values."""
    with torch.no_grad():
        for seed, (_, parameter) in enumerate(sorted(module.named_parameters())):
            noise = torch.from_numpy(_normal(parameter.shape, seed))
            # transformers leaves some parameters uninitialised outside a model, so only ones are built on.
            if bool((parameter == 1).all()):
                parameter.add_(0.1 * noise)
            else:
                parameter.copy_(0.15 * noise)
    return module.eval()


def trained_equinox(module: Any) -> Any:
    leaves, tree = jax.tree.flatten(module)
    return tree.unflatten(_moved(leaf, i) if eqx.is_inexact_array(leaf) else leaf for i, leaf in enumerate(leaves))


def _moved_tree(parameters: Any) -> Any:
    leaves, tree = jax.tree.flatten(parameters)
    return tree.unflatten(_moved(leaf, seed) for seed, leaf in enumerate(leaves))


def trained_nnx(module: Any) -> Any:
    nnx.update(module, _moved_tree(nnx.state(module, nnx.Param)))
    return module


def trained_linen(module: Any, *inputs: Any) -> Any:
    """A linen module holds no parameters until it is bound to them."""
    variables = module.init(KEY, *inputs)
    return module.bind({**variables, "params": _moved_tree(variables["params"])})


def trained_keras(layer: keras.Layer, *inputs: Any) -> keras.Layer:
    layer(*inputs)
    for seed, weight in enumerate(layer.trainable_weights):
        initial = keras.ops.convert_to_numpy(weight)
        weight.assign((initial == 1).all() + 0.15 * _normal(initial.shape, seed))
    return layer
