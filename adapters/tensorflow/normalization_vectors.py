"""Scaling vectors to a norm of 1, in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "lp_normalize",
    api="tf.math.l2_normalize",
    defaults={"dim": "all axes", "eps": 1e-6},
    note="its epsilon is a floor for the squared norm",
    partial=True,
)
def l2_normalize(x: Any, *, p: float, dim: int, eps: float) -> Any:
    require(p == 2, "p is always 2")
    return tf.math.l2_normalize(x, axis=dim, epsilon=eps**2)


@binding("lp_normalize", api="tf.linalg.normalize", defaults={"dim": "all axes", "eps": 0.0}, partial=True)
def lp_normalize(x: Any, *, p: float, dim: int, eps: float) -> Any:
    require(eps == 0, "there is no eps")
    require(x.dtype.name in ("float32", "float64"), "it takes float32 and float64")
    return tf.linalg.normalize(x, ord=p, axis=dim)[0]
