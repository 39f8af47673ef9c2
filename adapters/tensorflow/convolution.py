"""Convolutions in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding
from ..windows import Size, pair


@binding("conv2d", api="tf.nn.conv2d")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    images = tf.transpose(x if x.ndim == 4 else x[None], (0, 2, 3, 1))
    filters = tf.transpose(weight, (2, 3, 1, 0))  # its shape implies the groups
    pads = padding.upper() if isinstance(padding, str) else [[p, p] for p in (0, *pair(padding), 0)]
    y = tf.nn.conv2d(images, filters, strides=pair(stride), padding=pads, dilations=pair(dilation))
    if bias is not None:
        y = tf.nn.bias_add(y, bias)
    return tf.transpose(y, (0, 3, 1, 2)) if x.ndim == 4 else tf.transpose(y[0], (2, 0, 1))
