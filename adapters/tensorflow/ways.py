"""The ways to make a call in TensorFlow, other than the plain one."""

from __future__ import annotations

from logging import LogRecord
from typing import Any

import tensorflow as tf

from ..binding import Function, require
from ..drivers.maps import Transforms
from ..drivers.ways import BACKWARD_TWICE, NO_GRAD, Ways


def _vmap(function: Function, axes: tuple[int | None, ...], stacking: int) -> Function:
    """Over the first tensor. A fallback to a loop would try nothing."""
    require(axes[0] == 0, "tf.vectorized_map maps only a first axis")

    def mapped(x: Any, *others: Any) -> Any:
        each = tf.autograph.experimental.do_not_convert(lambda x: function(x, *others))
        tf.get_logger().addFilter(_not_about_retracing)
        try:
            return tf.vectorized_map(each, x, fallback_to_while_loop=False)
        finally:
            tf.get_logger().removeFilter(_not_about_retracing)

    return mapped


def _not_about_retracing(record: LogRecord) -> bool:
    """Each map is traced anew, which is none of the user's doing."""
    return "triggered tf.function retracing" not in record.getMessage()


# Without its fallback to a loop, a map refuses many ops, in many words. Only its results are judged.
WAYS = Ways(
    {NO_GRAD: (), BACKWARD_TWICE: (), "vmap": (r"",)},
    Transforms(lambda y: isinstance(y, tf.Tensor | tf.Variable), _vmap),
)
