"""Likelihood losses in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("log_poisson_loss", api="tf.nn.log_poisson_loss", defaults={"reduction": "none"}, note="the target is first")
def log_poisson_loss(x: Any, target: Any, *, full: bool, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    require(x.dtype.name in ("float32", "float64"), "it is documented for float32 and float64")
    return tf.nn.log_poisson_loss(targets=target, log_input=x, compute_full_loss=full)
