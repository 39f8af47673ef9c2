"""Linear maps in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding("batched_matmul", api="tf.linalg.matmul")
def batched_matmul(x: Any, other: Any, *, transpose_x: bool, transpose_other: bool) -> Any:
    return tf.linalg.matmul(x, other, transpose_a=transpose_x, transpose_b=transpose_other)


@binding("bias_add", api="tf.nn.bias_add", note='"NC..." needs at least three axes')
def bias_add(x: Any, bias: Any, *, dim: int) -> Any:
    require(x.ndim >= 2 and dim in (1, -1), "the channels follow the batch axis or come last")
    return tf.nn.bias_add(x, bias, data_format="NC..." if dim == 1 and x.ndim > 2 else "N...C")
