"""Adaptive and global pooling in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..windows import Size, sizes
from .layers import layer_dtype
from .layout import channels_first, channels_last


@binding("adaptive_avg_pool1d", api="keras.layers.AdaptiveAveragePooling1D", note="channels are last")
def adaptive_avg_pool1d(x: Any, *, output_size: Size) -> Any:
    layer = keras.layers.AdaptiveAveragePooling1D(output_size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 1)), x.ndim)


@binding("adaptive_avg_pool2d", api="keras.layers.AdaptiveAveragePooling2D", note="channels are last")
def adaptive_avg_pool2d(x: Any, *, output_size: Size) -> Any:
    size = tuple(n or length for n, length in zip(sizes(output_size, 2), x.shape[-2:], strict=True))
    layer = keras.layers.AdaptiveAveragePooling2D(size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 2)), x.ndim)


@binding("adaptive_avg_pool3d", api="keras.layers.AdaptiveAveragePooling3D", note="channels are last")
def adaptive_avg_pool3d(x: Any, *, output_size: Size) -> Any:
    size = tuple(n or length for n, length in zip(sizes(output_size, 3), x.shape[-3:], strict=True))
    layer = keras.layers.AdaptiveAveragePooling3D(size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 3)), x.ndim)


@binding("adaptive_max_pool1d", api="keras.layers.AdaptiveMaxPooling1D", note="channels are last")
def adaptive_max_pool1d(x: Any, *, output_size: Size) -> Any:
    layer = keras.layers.AdaptiveMaxPooling1D(output_size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 1)), x.ndim)


@binding("adaptive_max_pool2d", api="keras.layers.AdaptiveMaxPooling2D", note="channels are last")
def adaptive_max_pool2d(x: Any, *, output_size: Size) -> Any:
    size = tuple(n or length for n, length in zip(sizes(output_size, 2), x.shape[-2:], strict=True))
    layer = keras.layers.AdaptiveMaxPooling2D(size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 2)), x.ndim)


@binding("adaptive_max_pool3d", api="keras.layers.AdaptiveMaxPooling3D", note="channels are last")
def adaptive_max_pool3d(x: Any, *, output_size: Size) -> Any:
    size = tuple(n or length for n, length in zip(sizes(output_size, 3), x.shape[-3:], strict=True))
    layer = keras.layers.AdaptiveMaxPooling3D(size, data_format="channels_last", dtype=layer_dtype(x))
    return channels_first(layer(channels_last(x, 3)), x.ndim)


@binding("global_avg_pool", api="keras.layers.GlobalAveragePooling2D", note="channels are last")
def global_avg_pool2d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 4, "it is for 2-d input")
    require(mask is None, "there is no mask")
    layer = keras.layers.GlobalAveragePooling2D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 2))
    return channels_first(y, 4) if keepdim else y


@binding("global_avg_pool", api="keras.layers.GlobalAveragePooling1D", note="channels are last")
def global_avg_pool1d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 3, "it is for 1-d input")
    layer = keras.layers.GlobalAveragePooling1D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 1), mask=mask)
    return channels_first(y, 3) if keepdim else y


@binding("global_avg_pool", api="keras.layers.GlobalAveragePooling3D", note="channels are last")
def global_avg_pool3d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 5, "it is for 3-d input")
    require(mask is None, "there is no mask")
    layer = keras.layers.GlobalAveragePooling3D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 3))
    return channels_first(y, 5) if keepdim else y


@binding("global_max_pool", api="keras.layers.GlobalMaxPooling2D", note="channels are last")
def global_max_pool2d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 4, "it is for 2-d input")
    layer = keras.layers.GlobalMaxPooling2D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 2))
    return channels_first(y, 4) if keepdim else y


@binding("global_max_pool", api="keras.layers.GlobalMaxPooling1D", note="channels are last")
def global_max_pool1d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 3, "it is for 1-d input")
    layer = keras.layers.GlobalMaxPooling1D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 1))
    return channels_first(y, 3) if keepdim else y


@binding("global_max_pool", api="keras.layers.GlobalMaxPooling3D", note="channels are last")
def global_max_pool3d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 5, "it is for 3-d input")
    layer = keras.layers.GlobalMaxPooling3D(data_format="channels_last", keepdims=keepdim, dtype=layer_dtype(x))
    y = layer(channels_last(x, 3))
    return channels_first(y, 5) if keepdim else y
