"""Runs a call in TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops

from ..binding import Function
from ..call import Call, Observation, Tensor
from ..driver import as_outputs, attempt, fits, loaded_versions

MODES = ("eager",)
REFUSALS = (
    r"Could not find device for node",
    r"No OpKernel",
    r"not in (the )?list of allowed values",
    r"^UnimplementedError",
)


@dataclass(frozen=True)
class Driver:
    """See `layerdiff.adapters.driver.Driver`."""

    mode: str
    device: str = "cpu"

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        return attempt(partial(_run, function), call, REFUSALS if refusals else ())

    def devices(self) -> tuple[str, ...]:
        return (self.device,)

    def versions(self) -> dict[str, str]:
        return loaded_versions("tensorflow", "keras")

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Restores the global seed and the global Generator. The counters inside random kernels cannot be read."""
        eager = context.context()
        seed, op_seeds = eager._seed, getattr(eager, "_rng", None)
        op_state = op_seeds and op_seeds.getstate()
        generator = stateful_random_ops.global_generator  # the public getter would create one
        state = generator and generator.state.numpy()
        try:
            yield
        finally:
            eager._seed = seed
            if op_seeds is not None:
                eager._rng = op_seeds
                op_seeds.setstate(op_state)
            tf.random.set_global_generator(generator)
            if generator is not None:
                generator.reset(state)


def _run(function: Function, call: Call) -> Observation:
    inputs = {name: None if x is None else _to_tensorflow(x, x.dtype) for name, x in call.tensors.items()}
    sources = {name: x for name in call.differentiate if (x := inputs[name]) is not None and x.dtype.is_floating}
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(list(sources.values()))
        results = as_outputs(
            function(*inputs.values(), **call.options), lambda y: isinstance(y, tf.Tensor | tf.Variable)
        )
    gradients: dict[str, Tensor | None] = {}
    if call.differentiate and fits(results, [dy and dy.values for dy in call.cotangents]):
        pairs = [(y, dy) for y, dy in zip(results, call.cotangents, strict=True) if dy and y.dtype.is_floating]
        gradients = dict.fromkeys(call.differentiate)
        if pairs and sources:
            cotangents = [_to_tensorflow(dy, y.dtype) for y, dy in pairs]
            pulled = tape.gradient([y for y, _ in pairs], sources, output_gradients=cotangents)
            gradients.update({name: _from_tensorflow(dx) for name, dx in pulled.items() if dx is not None})
    return Observation(outputs=tuple(map(_from_tensorflow, results)), gradients=gradients)


def _to_tensorflow(tensor: Tensor, dtype: Any) -> Any:
    return tf.constant(np.array(tensor.values, tf.as_dtype(dtype).as_numpy_dtype, order="C"))


def _from_tensorflow(x: Any) -> Tensor:
    x = tf.convert_to_tensor(x)  # sums an IndexedSlices
    values = np.array(x.numpy())
    unknown_to_numpy = x.dtype.is_floating and not np.issubdtype(values.dtype, np.floating)
    return Tensor(values.astype(np.float32) if unknown_to_numpy else values, x.dtype.name)
