"""Tensors into and out of TensorFlow, and the devices that hold them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from ..call import Misplaced, Tensor, Type
from ..drivers.driver import Unavailable
from .script import KINDS


def find_devices(kind: str) -> tuple[str, ...]:
    """Names such as CPU:0. A worker's environment splits the CPU, which TensorFlow allows only before its first op."""
    if count := int(os.environ.get("LAYERDIFF_CPU_DEVICES", "0")):
        parts = [tf.config.LogicalDeviceConfiguration() for _ in range(count)]
        with suppress(RuntimeError):
            tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    found = {
        ours: tuple(_name(device.name) for device in tf.config.list_logical_devices(theirs))
        for ours, theirs in KINDS.items()
    }
    if not found.get(kind):
        raise Unavailable(f"TensorFlow has no {kind} device here; it has {', '.join(filter(found.get, found))}")
    return found[kind]


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """With TF32 off, which by default gives a GPU's float32 products ten bits."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with tf.device(device):
            yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def misplaced(results: Mapping[int | str, Any], want: str) -> Iterator[Misplaced]:
    """The float results on another device of the same kind.

    TensorFlow documents the rest: it keeps int32 on the host, and runs an op there if a GPU has no kernel for it.
    """
    for item, y in results.items():
        if y is not None and y.dtype.is_floating and y.shape.num_elements():
            got = _name(y.device)
            if got != want and got.partition(":")[0] == want.partition(":")[0]:
                yield Misplaced(item, got, want)


def to_tensorflow(tensor: Tensor) -> Any:
    """On the current device."""
    x = tf.constant(np.array(tensor.values, tf.as_dtype(tensor.dtype).as_numpy_dtype, order="C"))
    return x if x.device == context.context().device_name else tf.identity(x)


def from_tensorflow(x: Any) -> Tensor:
    values = np.array(x.numpy())
    unknown_to_numpy = x.dtype.is_floating and not np.issubdtype(values.dtype, np.floating)
    return Tensor(values.astype(np.float32) if unknown_to_numpy else values, x.dtype.name)


def type_of(x: Any) -> Type:
    return Type(x.dtype.name, None if x.shape.rank is None else tuple(x.shape.as_list()))


def _name(device: str) -> str:
    return device.rpartition("device:")[2]
