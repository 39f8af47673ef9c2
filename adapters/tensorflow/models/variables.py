"""What a traced run does with TensorFlow's variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..eager_ops import EagerOp

_WRITES = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign")


def writes(op: EagerOp, inputs: Sequence[Any]) -> bool:
    return op.name.startswith(_WRITES) and inputs[0].dtype == tf.resource


def as_gather(op: EagerOp, inputs: Sequence[Any]) -> Any:
    """A gather from a variable, as one from the value that is read from it."""
    whole = tf.raw_ops.ReadVariableOp(resource=inputs[0], dtype=op.attrs["dtype"])
    if op.name == "ResourceGatherNd":
        return tf.raw_ops.GatherNd(params=whole, indices=inputs[1])
    axis = op.attrs["batch_dims"]
    return tf.raw_ops.GatherV2(params=whole, indices=inputs[1], axis=axis, batch_dims=axis)


class Undo:
    """Keras' variables hold copies during a run, but a model may also write to plain ones."""

    def __init__(self) -> None:
        self._before: dict[int, tuple[Any, Any]] = {}

    def note(self, op: EagerOp, handle: Any) -> None:
        if handle._id not in self._before:
            initialised = tf.raw_ops.VarIsInitializedOp(resource=handle)
            dtype = op.attrs.get("dtype", op.attrs.get("T"))
            value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype) if initialised else None
            self._before[handle._id] = handle, value

    def restore(self) -> None:
        for handle, value in self._before.values():
            if value is not None:
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)
