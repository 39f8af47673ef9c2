"""Regression losses in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("l2_loss", api="tf.nn.l2_loss", defaults={"reduction": "sum"})
def l2_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(target is None and reduction == "sum", "there is no target, and only a sum")
    return tf.nn.l2_loss(x)
