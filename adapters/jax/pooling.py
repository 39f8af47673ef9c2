"""Pooling in flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from ..windows import Size, pool_padding, sizes


@binding("max_pool1d", api="flax.nnx.max_pool", defaults={"stride": 1}, note="channels are last")
def max_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 1) == (1,), "there is no dilation")
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    y = nnx.max_pool(jnp.moveaxis(x, -2, -1), window, strides=strides, padding=pads)
    return jnp.moveaxis(y, -1, -2)


@binding("max_pool2d", api="flax.nnx.max_pool", defaults={"stride": 1}, note="channels are last")
def max_pool2d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 2) == (1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    y = nnx.max_pool(jnp.moveaxis(x, -3, -1), window, strides=strides, padding=pads)
    return jnp.moveaxis(y, -1, -3)


@binding("max_pool3d", api="flax.nnx.max_pool", defaults={"stride": 1}, note="channels are last")
def max_pool3d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    require(sizes(dilation, 3) == (1, 1, 1), "there is no dilation")
    window, strides = sizes(kernel_size, 3), sizes(stride or kernel_size, 3)
    pads = pool_padding(x.shape[-3:], window, strides, padding, ceil_mode)
    y = nnx.max_pool(jnp.moveaxis(x, -4, -1), window, strides=strides, padding=pads)
    return jnp.moveaxis(y, -1, -4)


@binding("min_pool", api="flax.nnx.min_pool", defaults={"stride": 1}, note="channels are last")
def min_pool(x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool) -> Any:
    window, strides = sizes(kernel_size, x.ndim - 2), sizes(stride or kernel_size, x.ndim - 2)
    pads = pool_padding(x.shape[2:], window, strides, padding, ceil_mode)
    y = nnx.min_pool(jnp.moveaxis(x, 1, -1), window, strides=strides, padding=pads)
    return jnp.moveaxis(y, -1, 1)


@binding("avg_pool1d", api="flax.nnx.avg_pool", defaults={"stride": 1}, note="channels are last")
def avg_pool1d(
    x: Any, *, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool, count_include_pad: bool
) -> Any:
    window, strides = sizes(kernel_size, 1), sizes(stride or kernel_size, 1)
    pads = pool_padding(x.shape[-1:], window, strides, padding, ceil_mode)
    require(not count_include_pad or all(a == b for a, b in pads), "ceil mode's overhang would count as padding")
    y = nnx.avg_pool(
        jnp.moveaxis(x, -2, -1), window, strides=strides, padding=pads, count_include_pad=count_include_pad
    )
    return jnp.moveaxis(y, -1, -2)


@binding("avg_pool2d", api="flax.nnx.avg_pool", defaults={"stride": 1}, note="channels are last")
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
    window, strides = sizes(kernel_size, 2), sizes(stride or kernel_size, 2)
    pads = pool_padding(x.shape[-2:], window, strides, padding, ceil_mode)
    require(not count_include_pad or all(a == b for a, b in pads), "ceil mode's overhang would count as padding")
    y = nnx.avg_pool(
        jnp.moveaxis(x, -3, -1), window, strides=strides, padding=pads, count_include_pad=count_include_pad
    )
    return jnp.moveaxis(y, -1, -3)


@binding("avg_pool3d", api="flax.nnx.avg_pool", defaults={"stride": 1}, note="channels are last")
def avg_pool3d(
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
    window, strides = sizes(kernel_size, 3), sizes(stride or kernel_size, 3)
    pads = pool_padding(x.shape[-3:], window, strides, padding, ceil_mode)
    require(not count_include_pad or all(a == b for a, b in pads), "ceil mode's overhang would count as padding")
    y = nnx.avg_pool(
        jnp.moveaxis(x, -4, -1), window, strides=strides, padding=pads, count_include_pad=count_include_pad
    )
    return jnp.moveaxis(y, -1, -4)
