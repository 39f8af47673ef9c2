"""Transposed convolutions in jax and flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import lax

from ..binding import binding, require
from ..windows import Padding, Size, sizes, transposed_padding
from .convolution import flax_layer
from .precision import compute_dtype


def flax_transposed(
    x: Any, weight: Any, bias: Any, stride: Size, pads: Padding | str, dilation: Size, dtype: str | None
) -> Any:
    layer = flax_layer(
        nnx.ConvTranspose,
        weight.shape[:2],
        weight,
        bias,
        strides=stride,
        padding=pads,
        kernel_dilation=dilation,
        dtype=dtype,
        transpose_kernel=True,
    )
    return jnp.moveaxis(layer(jnp.moveaxis(x, 1 - weight.ndim, -1)), -1, 1 - weight.ndim)


def lax_transposed(x: Any, weight: Any, bias: Any, stride: Size, pads: Padding | str, dilation: Size) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(bias is None, "there is no bias")
    axes = "DHW"[2 - weight.ndim :]
    y = lax.conv_transpose(
        x if x.ndim == weight.ndim else x[None],
        weight,
        strides=sizes(stride, len(axes)),
        padding=pads,
        rhs_dilation=sizes(dilation, len(axes)),
        dimension_numbers=("NC" + axes, "OI" + axes, "NC" + axes),
        transpose_kernel=True,
    )
    return y if x.ndim == weight.ndim else y[0]


@binding(
    "conv_transpose1d",
    api="flax.nnx.ConvTranspose",
    defaults={"padding": "same"},
    note="channels last; the kernel is mirrored unless transpose_kernel=True; padding p is our span - 1 - p",
)
def conv_transpose1d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return flax_transposed(x, weight, bias, stride, pads, dilation, compute_dtype())


@binding(
    "conv_transpose1d",
    api="jax.lax.conv_transpose",
    note="the kernel is mirrored unless transpose_kernel=True; padding p is by default our span - 1 - p",
)
def lax_conv_transpose1d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return lax_transposed(x, weight, bias, stride, pads, dilation)


@binding(
    "conv_transpose2d",
    api="flax.nnx.ConvTranspose",
    defaults={"padding": "same"},
    note="channels last; the kernel is mirrored unless transpose_kernel=True; padding p is our span - 1 - p",
)
def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return flax_transposed(x, weight, bias, stride, pads, dilation, compute_dtype())


@binding(
    "conv_transpose2d",
    api="jax.lax.conv_transpose",
    note="the kernel is mirrored unless transpose_kernel=True; padding p is by default our span - 1 - p",
)
def lax_conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return lax_transposed(x, weight, bias, stride, pads, dilation)


@binding(
    "conv_transpose3d",
    api="flax.nnx.ConvTranspose",
    defaults={"padding": "same"},
    note="channels last; the kernel is mirrored unless transpose_kernel=True; padding p is our span - 1 - p",
)
def conv_transpose3d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return flax_transposed(x, weight, bias, stride, pads, dilation, compute_dtype())


@binding(
    "conv_transpose3d",
    api="jax.lax.conv_transpose",
    note="the kernel is mirrored unless transpose_kernel=True; padding p is by default our span - 1 - p",
)
def lax_conv_transpose3d(
    x: Any,
    weight: Any,
    bias: Any,
    *,
    stride: Size,
    padding: Size | str,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Any:
    require(groups == 1, "there are no groups")
    pads = transposed_padding(weight.shape[2:], stride, padding, output_padding, dilation)
    return lax_transposed(x, weight, bias, stride, pads, dilation)
