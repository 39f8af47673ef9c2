"""Distances in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "psnr", api="tf.image.psnr", defaults={"dim": (-3, -2, -1)}, partial=True, returns="float32", precision="float32"
)
def psnr(x: Any, target: Any, *, max_val: float, dim: int | tuple[int, ...] | None) -> Any:
    require(dim == (-3, -2, -1) or (dim is None and x.ndim == 3), "it averages over the last three axes")
    require(x.dtype.is_floating == target.dtype.is_floating, "it scales an integer image, but not a float one")
    return tf.image.psnr(x, target, max_val=max_val)
