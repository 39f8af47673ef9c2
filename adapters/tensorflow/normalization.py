"""Normalization in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("batch_norm", api="tf.nn.batch_normalization", partial=True)
def batch_norm_in_evaluation(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    *,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
) -> Any:
    require(not training, "it only applies the statistics that it is given")
    shape = (x.shape[1],) + (1,) * (x.ndim - 2)
    y = tf.nn.batch_normalization(
        x,
        mean=tf.reshape(running_mean, shape),
        variance=tf.reshape(running_var, shape),
        offset=None if bias is None else tf.reshape(bias, shape),
        scale=None if weight is None else tf.reshape(weight, shape),
        variance_epsilon=eps,
    )
    return y, running_mean, running_var
