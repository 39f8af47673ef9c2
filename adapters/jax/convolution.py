"""Convolutions in jax and flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import lax

from ..binding import binding, require
from ..windows import Size, pair, sizes
from .precision import compute_dtype


def flax_layer(kind: Any, channels: tuple[int, int], weight: Any, bias: Any, **options: Any) -> Any:
    return kind(
        *channels,
        kernel_size=weight.shape[2:],
        use_bias=bias is not None,
        param_dtype=weight.dtype,
        kernel_init=lambda *_: jnp.moveaxis(weight, (0, 1), (-1, -2)),
        bias_init=lambda *_: bias,
        rngs=nnx.Rngs(0),
        **options,
    )


def flax_conv(
    x: Any, weight: Any, bias: Any, stride: Size, padding: Size | str, dilation: Size, groups: int, dtype: str | None
) -> Any:
    rank = weight.ndim - 2
    layer = flax_layer(
        nnx.Conv,
        (x.shape[-rank - 1], len(weight)),
        weight,
        bias,
        strides=stride,
        padding=padding.upper() if isinstance(padding, str) else padding,
        kernel_dilation=dilation,
        dtype=dtype,
        feature_group_count=groups,
    )
    return jnp.moveaxis(layer(jnp.moveaxis(x, -rank - 1, -1)), -1, -rank - 1)


def lax_conv(x: Any, weight: Any, bias: Any, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    require(x.ndim <= weight.ndim, "there is at most one batch axis")
    require(bias is None, "there is no bias")
    rank = weight.ndim - 2
    y = lax.conv_general_dilated(
        x if x.ndim == weight.ndim else x[None],
        weight,
        window_strides=sizes(stride, rank),
        padding=padding.upper() if isinstance(padding, str) else [(p, p) for p in sizes(padding, rank)],
        rhs_dilation=sizes(dilation, rank),
        feature_group_count=groups,
    )
    return y if x.ndim == weight.ndim else y[0]


@binding(
    "conv1d",
    api="flax.nnx.Conv",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, in / groups, out)",
)
def conv1d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return flax_conv(x, weight, bias, stride, padding, dilation, groups, compute_dtype())


@binding("conv1d", api="jax.lax.conv_general_dilated")
def lax_conv1d(
    x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    return lax_conv(x, weight, bias, stride, padding, dilation, groups)


@binding(
    "conv2d",
    api="flax.nnx.Conv",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, in / groups, out)",
)
def conv2d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return flax_conv(x, weight, bias, stride, padding, dilation, groups, compute_dtype())


@binding("conv2d", api="jax.lax.conv_general_dilated")
def lax_conv2d(
    x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    return lax_conv(x, weight, bias, stride, padding, dilation, groups)


@binding(
    "conv3d",
    api="flax.nnx.Conv",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, in / groups, out)",
)
def conv3d(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int) -> Any:
    return flax_conv(x, weight, bias, stride, padding, dilation, groups, compute_dtype())


@binding("conv3d", api="jax.lax.conv_general_dilated")
def lax_conv3d(
    x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size, groups: int
) -> Any:
    return lax_conv(x, weight, bias, stride, padding, dilation, groups)


@binding(
    "depthwise_conv",
    api="flax.nnx.Conv",
    defaults={"padding": "same"},
    note="channels last; the kernel is (*size, 1, out)",
)
def depthwise_conv(x: Any, weight: Any, bias: Any, *, stride: Size, padding: Size | str, dilation: Size) -> Any:
    return flax_conv(x, weight, bias, stride, padding, dilation, groups=x.shape[1 - weight.ndim], dtype=compute_dtype())


@binding("unfold", api="jax.lax.conv_general_dilated_patches", note="the windows keep their two axes")
def unfold(x: Any, *, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Any:
    patches = lax.conv_general_dilated_patches(
        x if x.ndim == 4 else x[None],
        filter_shape=pair(kernel_size),
        window_strides=pair(stride),
        padding=[(p, p) for p in pair(padding)],
        rhs_dilation=pair(dilation),
    )
    return lax.collapse(patches if x.ndim == 4 else patches[0], x.ndim - 2)
