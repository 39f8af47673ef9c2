"""Local response normalization in TensorFlow."""

import math
from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "local_response_norm",
    api="tf.nn.local_response_normalization",
    defaults={"size": 11, "alpha": 11.0, "beta": 0.5},
    note="channels are last, the size is 2 * depth_radius + 1, and its alpha is not divided by the size",
)
def local_response_norm(x: Any, *, size: int, alpha: float, beta: float, k: float) -> Any:
    require(size % 2 == 1, "the window is symmetric")
    images = tf.reshape(x, (x.shape[0], x.shape[1], x.shape[2], math.prod(x.shape[3:])))
    y = tf.nn.local_response_normalization(
        tf.transpose(images, (0, 2, 3, 1)), depth_radius=size // 2, bias=k, alpha=alpha / size, beta=beta
    )
    return tf.reshape(tf.transpose(y, (0, 3, 1, 2)), x.shape)
