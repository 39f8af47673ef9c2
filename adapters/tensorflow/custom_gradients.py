"""Whether a user's function can have a higher derivative.

TensorFlow gets one by differentiating each gradient function, and reads whatever it cannot see there as a constant.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from ..binding import Function, require
from ..call import Call
from ..drivers.curvature import FORWARD_OVER_FORWARD
from ..drivers.driver import forward_only, one_stage_less
from .passes import arguments, passes
from .tensors import to_tensorflow
from .traces import replaced


class _Custom(NamedTuple):
    """One eager call of a tf.custom_gradient."""

    outputs: list[Any]
    inputs: list[Any]
    backward: Callable[..., Any]


def caveat(function: Function, call: Call, trace: Callable[[Call], Any]) -> str:
    """See `Observation.caveat`. Raises Unsupported if a tape cannot see through a custom gradient at all."""
    tensors = arguments(call, to_tensorflow)
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(_floats(tensors[0]))
        customs = _customs_in(lambda: passes(function, forward_only(call))(*tensors))
    require(not any(map(_is_opaque, customs)), "a tape cannot see through its custom gradient")
    require(not customs or call.derivative != FORWARD_OVER_FORWARD, "a custom gradient has no rule for forward mode")
    if call.stage == "second_order" and any(_keeps_constants(custom, tape) for custom in customs):
        return "its custom gradient keeps values that were computed out of the tape's sight"
    try:
        leaves = "PyFunc" in str(trace(one_stage_less(call)).graph.as_graph_def())
    except Exception:
        leaves = bool(customs)
    return "a part of it is computed outside TensorFlow, where a tape cannot see" if leaves else ""


def _customs_in(run: Callable[[], Any]) -> list[_Custom]:
    customs, original = [], record.record_operation

    def note(name: str, outputs: Any, inputs: Any, backward: Any, *rest: Any, **options: Any) -> None:
        if tf.executing_eagerly() and getattr(backward, "__module__", "").endswith(".custom_gradient"):
            customs.append(_Custom(list(outputs), list(inputs), backward))
        original(name, outputs, inputs, backward, *rest, **options)

    with replaced(record, "record_operation", note):
        run()
    return customs


def _is_opaque(custom: _Custom) -> bool:
    """A gradient is linear in the cotangents, so one that is not zero must be seen to depend on them."""
    # Not ones, whose gradient through a softmax or a norm is zero.
    ramps = [np.cos(np.arange(y.shape.num_elements())).reshape(y.shape) for y in custom.outputs]
    cotangents = [tf.cast(ramp, y.dtype) for ramp, y in zip(ramps, custom.outputs, strict=True)]
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(_floats(cotangents))
        gradients = [tf.convert_to_tensor(dx) for dx in custom.backward(*cotangents) if dx is not None]
    return any(np.any(dx.numpy()) and not _depends(dx, cotangents, tape) for dx in _floats(gradients))


def _keeps_constants(custom: _Custom, tape: Any) -> bool:
    gradient = _closure(custom.backward).get("grad_fn")
    kept = [x for x in _closure(gradient).values() if not any(x is given for given in custom.inputs)]
    if any(isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f" for x in kept):
        return True
    return any(not _depends(x, custom.inputs, tape) for x in _floats(kept))


def _closure(function: Any) -> dict[str, Any]:
    try:
        return dict(inspect.getclosurevars(function).nonlocals)
    except (TypeError, ValueError):  # not a plain function, or it names a variable that was never set
        return {}


def _depends(y: Any, sources: list[Any], tape: Any) -> bool:
    return any(dx is not None for dx in tape.gradient(y, _floats(sources)))


def _floats(values: list[Any]) -> list[Any]:
    return [x for x in values if isinstance(x, tf.Tensor) and x.dtype.is_floating]
