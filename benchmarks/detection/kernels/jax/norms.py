"""Layer normalisation in jax."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.geometry import rows_and_width
from detection.kernels.jax.common import widen


@planted(
    "jax",
    "layer_norm",
    last_axis_only="normalises the last axis whatever normalized_shape is",
    constant_row="goes through the standard deviation, whose gradient is NaN on a constant row",
)
def layer_norm_corrected_two_pass(fault):
    def layer_norm(x, normalized_shape=None, weight=None, bias=None, eps=1e-5):
        matrix = rows_and_width(x.shape, None if fault == "last_axis_only" else normalized_shape)
        rows, weight, bias = widen(x.reshape(matrix), weight, bias)
        centred = rows - rows.mean(1, keepdims=True)
        centred = centred - centred.mean(1, keepdims=True)
        variance = (centred * centred).mean(1, keepdims=True)
        if fault == "constant_row":
            variance = jnp.sqrt(variance) ** 2
        y = (centred * jax.lax.rsqrt(variance + eps)).reshape(x.shape)
        y = y if weight is None else y * weight
        return (y if bias is None else y + bias).astype(x.dtype)

    return layer_norm
