"""Pooling in flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from ..windows import Size, pair, pool_padding


@binding("max_pool2d", api="flax.nnx.max_pool")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(pair(dilation) == (1, 1), "there is no dilation")
    window, strides = pair(kernel_size), pair(stride or kernel_size)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    y = nnx.max_pool(jnp.moveaxis(x, -3, -1), window, strides=strides, padding=pads)
    return jnp.moveaxis(y, -1, -3)


@binding("avg_pool2d", api="flax.nnx.avg_pool")
def avg_pool2d(
    x: Any,
    *,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    require(divisor_override is None, "there is no divisor_override")
    window, strides = pair(kernel_size), pair(stride or kernel_size)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    require(not count_include_pad or all(a == b for a, b in pads), "ceil mode's overhang would count as padding")
    y = nnx.avg_pool(
        jnp.moveaxis(x, -3, -1), window, strides=strides, padding=pads, count_include_pad=count_include_pad
    )
    return jnp.moveaxis(y, -1, -3)
