"""Run a sample through a function of any framework, and get its outputs and gradients as torch tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import numpy as np
import torch

from detection.kernel import Kernel
from detection.samples import Arguments, Sample
from detection.stock import STOCK


@contextmanager
def jax_x64() -> Iterator[None]:
    import jax

    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


def to_torch(value: Any) -> Any:
    array = np.array(value.numpy() if hasattr(value, "numpy") else value)
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def _rounded(array: Any, dtype: str) -> Any:
    return array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype) if array.dtype.kind == "f" else array


def _cotangents(outputs: Sequence[Any], dtype: str, seed: int) -> list[Any]:
    # A stream of its own: a cotangent equal to x would make a norm's gradient vanish.
    rng = np.random.default_rng([seed, 1])
    return [_rounded(rng.standard_normal(tuple(output.shape)), dtype) for output in outputs]


def _run_torch(function: Callable[..., Any], sample: Sample, arrays: Arguments, draw: Callable[..., Any]) -> list[Any]:
    tensors = {name: to_torch(array) for name, array in arrays.items()}
    primals = [tensors[name].requires_grad_() for name in sample.differentiable]
    outputs = sample.bind(function, tensors)(*primals)
    carrying = sample.carrying_gradients(outputs)
    cotangents = [to_torch(array) for array in draw(carrying)]
    gradients = torch.autograd.grad(carrying, primals, cotangents, materialize_grads=True)
    return [tensor.detach() for tensor in (*outputs, *gradients)]


def _run_jax(function: Callable[..., Any], sample: Sample, arrays: Arguments, draw: Callable[..., Any]) -> list[Any]:
    import jax

    def both_passes(tensors: Arguments) -> list[Any]:
        bound = sample.bind(function, tensors)
        outputs, pullback = jax.vjp(bound, *(tensors[name] for name in sample.differentiable))
        cotangents = draw(sample.carrying_gradients(outputs))
        cotangents += [np.zeros(output.shape) for output in outputs[len(cotangents) :]]
        return [
            *outputs,
            *pullback(tuple(jax.numpy.asarray(g, y.dtype) for g, y in zip(cotangents, outputs, strict=True))),
        ]

    with jax_x64():
        return [to_torch(array) for array in jax.jit(both_passes)(arrays)]


def _run_tensorflow(
    function: Callable[..., Any], sample: Sample, arrays: Arguments, draw: Callable[..., Any]
) -> list[Any]:
    import tensorflow as tf

    tensors = {name: tf.constant(array) for name, array in arrays.items()}
    primals = [tensors[name] for name in sample.differentiable]
    with tf.GradientTape() as tape:
        tape.watch(primals)
        outputs = sample.bind(function, tensors)(*primals)
    carrying = list(sample.carrying_gradients(outputs))
    cotangents = [tf.constant(array) for array in draw(carrying)]
    gradients = tape.gradient(carrying, primals, cotangents, unconnected_gradients="zero")
    return [to_torch(tf.convert_to_tensor(tensor)) for tensor in (*outputs, *gradients)]


_RUNNERS = {"torch": _run_torch, "jax": _run_jax, "tensorflow": _run_tensorflow}


def _run(framework: str, function: Callable[..., Any], sample: Sample, dtype: str, seed: int) -> list[Any]:
    arrays = {name: _rounded(array, dtype) for name, array in sample.tensors.items()}
    return _RUNNERS[framework](function, sample, arrays, lambda outputs: _cotangents(outputs, dtype, seed))


def run_kernel(kernel: Kernel, sample: Sample, dtype: str, seed: int) -> list[Any]:
    """The kernel's outputs, then its gradients for a random cotangent."""
    return _run(kernel.framework, kernel.function, sample.for_function(kernel.function), dtype, seed)


def run_stock(sample: Sample, dtype: str, seed: int) -> list[Any]:
    """The same from torch's own op."""
    return _run("torch", STOCK[sample.op], sample, dtype, seed)
