"""Scaling vectors and weights to a norm of 1, in Keras."""

import math
from typing import Any

import keras

from ..binding import binding, require
from .layers import layer_dtype


@binding("lp_normalize", api="keras.ops.nn.normalize", defaults={"dim": -1, "eps": 1e-7})
def lp_normalize(x: Any, *, p: float, dim: int, eps: float) -> Any:
    require(p % 1 == 0, "p must be an integer")
    return keras.ops.nn.normalize(x, axis=dim, order=int(p), epsilon=eps)


@binding(
    "spectral_norm",
    api="keras.layers.SpectralNormalization",
    defaults={"dim": -1, "eps": 1e-7, "training": False},
    note="a training call overwrites the kernel with normalized_weights(), and any other call leaves it as it is",
)
def spectral_norm(
    x: Any,
    u: Any,
    v: Any,
    *,
    n_power_iterations: int,
    eps: float,
    dim: int,
    training: bool,
    u_first: bool,
    add_eps: bool,
) -> Any:
    require(v is None and training and not u_first, "it keeps no v, and iterates from u")
    require(eps == 1e-7 and not add_eps, "the floor of a norm is keras.config.epsilon()")
    dtype = layer_dtype(x, u)
    require(not dtype.startswith("mixed"), "a policy applies to the layer's call, and not to its weights")
    require(not keras.backend.is_keras_tensor(x), "weights are never symbolic")
    moved = keras.ops.moveaxis(x, dim, -1)
    inputs = math.prod(moved.shape[:-1])
    dense = keras.layers.Dense(u.shape[0], use_bias=False, kernel_initializer="zeros", dtype=dtype)
    layer = keras.layers.SpectralNormalization(dense, power_iterations=n_power_iterations, dtype=dtype)
    layer.build((1, inputs))
    state = [(layer.kernel, keras.ops.reshape(moved, (inputs, u.shape[0]))), (layer.vector_u, u[None])]
    with keras.StatelessScope(state):
        new_u, kernel = layer.normalized_weights()
    return keras.ops.moveaxis(keras.ops.reshape(kernel, moved.shape), -1, dim), new_u[0], u[:0]
