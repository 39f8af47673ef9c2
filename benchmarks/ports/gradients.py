"""Each side's gradient for its images, or for its embedding table where the input is tokens."""

import jax
import keras
import numpy as np
import tensorflow as tf
import torch
from flax import linen, traverse_util

from ports.capture import port_arguments, tensors
from ports.pair import Pair


def of_original(pair: Pair, cotangent: np.ndarray) -> np.ndarray:
    args = tensors(pair)
    # The embedding is the first parameter of both text models.
    source = args[0].requires_grad_() if args[0].is_floating_point() else next(pair.original.parameters())
    return torch.autograd.grad(pair.original(*args), source, torch.from_numpy(cotangent))[0].numpy()


def _of_keras(port: keras.Model, args: tuple[np.ndarray, ...], cotangent: np.ndarray) -> np.ndarray:
    """Keras leaves gradients to its back end, so this alone needs TensorFlow."""
    args = [tf.constant(x) for x in args]
    source = args[0] if args[0].dtype.is_floating else port.trainable_weights[0].value
    with tf.GradientTape() as tape:
        tape.watch(source)
        y = port(*args)
    return tf.convert_to_tensor(tape.gradient(y, source, tf.constant(cotangent))).numpy()


def _of_linen(port: linen.Module, args: tuple[np.ndarray, ...], cotangent: np.ndarray) -> np.ndarray:
    module, variables = port.unbind()
    _, pullback = jax.vjp(lambda v: module.apply(v, *args, rngs={"dropout": jax.random.key(1)}), variables)
    (table,) = (g for path, g in traverse_util.flatten_dict(pullback(cotangent)[0]).items() if path[-1] == "embedding")
    return np.asarray(table)


def of_port(pair: Pair, cotangent: np.ndarray) -> np.ndarray:
    """In the original's layout."""
    args = port_arguments(pair)
    if isinstance(pair.port, keras.Model):
        gradient = _of_keras(pair.port, args, cotangent)
    elif isinstance(pair.port, linen.Module):
        gradient = _of_linen(pair.port, args, cotangent)
    else:
        gradient = np.asarray(jax.vjp(pair.port, *args)[1](cotangent)[0])
    return gradient if pair.port_inputs is None else np.moveaxis(gradient, -1, 1)
