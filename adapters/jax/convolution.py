"""Convolutions in flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding
from ..windows import Size, pair


@binding("conv2d", api="flax.nnx.Conv")
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    layer = nnx.Conv(
        x.shape[-3],
        weight.shape[0],
        kernel_size=weight.shape[2:],
        strides=pair(stride),
        padding=padding.upper() if isinstance(padding, str) else pair(padding),
        kernel_dilation=pair(dilation),
        feature_group_count=groups,
        use_bias=bias is not None,
        param_dtype=weight.dtype,
        kernel_init=lambda *_: weight.transpose(2, 3, 1, 0),
        bias_init=lambda *_: bias,
        rngs=nnx.Rngs(0),
    )
    return jnp.moveaxis(layer(jnp.moveaxis(x, -3, -1)), -1, -3)
