"""Resampling in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from ..resampling import Factor, cubic_kernel, index_mode, new_size, placement, whole_factors
from ..windows import Size
from .layers import layer_dtype


def repeats(x: Any, rank: int, size: Size | None, scale_factor: Factor | None, align_corners: bool | None) -> Any:
    """The size of an upsampling layer. At whole factors the two modes agree."""
    whole = whole_factors(x.shape, size, scale_factor)
    require(x.ndim == rank + 2, f"it takes {rank} spatial axes")
    require(whole is not None and not align_corners, "it repeats each element a whole number of times")
    return whole


@binding("resize_nearest", api="keras.ops.image.resize", defaults={"mode": "nearest-exact"})
def resize_nearest(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    require(x.ndim == 4, "it takes only images")
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    require(mode == "nearest-exact", "it takes the nearest element")
    shape = new_size(x.shape, size, scale_factor)
    return keras.ops.image.resize(x, shape, interpolation="nearest", antialias=False, data_format="channels_first")


@binding("resize_nearest", api="keras.layers.UpSampling1D")
def upsampling1d(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    layer = keras.layers.UpSampling1D(repeats(x, 1, size, scale_factor, align_corners)[0], dtype=layer_dtype(x))
    return keras.ops.swapaxes(layer(keras.ops.swapaxes(x, 1, 2)), 1, 2)


@binding("resize_nearest", api="keras.layers.UpSampling2D")
def upsampling2d(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    times = repeats(x, 2, size, scale_factor, align_corners)
    return keras.layers.UpSampling2D(times, data_format="channels_first", dtype=layer_dtype(x))(x)


@binding("resize_nearest", api="keras.layers.UpSampling3D")
def upsampling3d(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    times = repeats(x, 3, size, scale_factor, align_corners)
    return keras.layers.UpSampling3D(times, data_format="channels_first", dtype=layer_dtype(x))(x)


@binding("resize_bilinear", api="keras.ops.image.resize", returns="int32")
def resize_bilinear(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
) -> Any:
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    shape = new_size(x.shape, size, scale_factor)
    return keras.ops.image.resize(x, shape, interpolation="bilinear", antialias=antialias, data_format="channels_first")


@binding(
    "resize_bicubic",
    api="keras.ops.image.resize",
    defaults={"cubic_coefficient": -0.5, "edges": "renormalize"},
    returns="int32",
)
def resize_bicubic(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
    cubic_coefficient: float | None,
    edges: str | None,
) -> Any:
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    require(
        cubic_kernel(antialias, cubic_coefficient, edges) == "Pillow",
        "its cubic has a = -0.5 and leaves out taps beyond the edges",
    )
    shape = new_size(x.shape, size, scale_factor)
    return keras.ops.image.resize(x, shape, interpolation="bicubic", antialias=antialias, data_format="channels_first")


@binding(
    "grid_sample",
    api="keras.ops.image.map_coordinates",
    defaults={"normalized": False},
    note="it takes one array with no batch or channels, and coordinates in the order of its axes",
    returns="int32",
)
def grid_sample(
    x: Any, grid: Any, *, mode: str, padding_mode: str, align_corners: bool | None, normalized: bool
) -> Any:
    require(not normalized, "coordinates count in elements")
    require(mode != "bicubic", "the order is at most 1")
    require(tuple(x.shape[:2]) == (1, 1), "it takes one array")
    order, fill = int(mode == "bilinear"), index_mode(padding_mode, align_corners)
    at = keras.ops.moveaxis(keras.ops.flip(grid[0], axis=-1), -1, 0)
    return keras.ops.image.map_coordinates(x[0, 0], at, order=order, fill_mode=fill, fill_value=0)[None, None]


@binding(
    "pixel_shuffle",
    api="keras.ops.depth_to_space",
    defaults={"blocks_first": True},
    note="with channels first, the order of channels is torch's",
)
def pixel_shuffle(x: Any, *, upscale_factor: int, blocks_first: bool) -> Any:
    require(x.ndim == 4 and upscale_factor >= 2, "it takes a batch of images, and blocks of at least 2")
    images = keras.ops.transpose(x, (0, 2, 3, 1)) if blocks_first else x
    y = keras.ops.depth_to_space(
        images, upscale_factor, data_format="channels_last" if blocks_first else "channels_first"
    )
    return keras.ops.transpose(y, (0, 3, 1, 2)) if blocks_first else y


@binding(
    "pixel_unshuffle",
    api="keras.ops.space_to_depth",
    defaults={"blocks_first": True},
    note="with channels first, the order of channels is torch's",
)
def pixel_unshuffle(x: Any, *, downscale_factor: int, blocks_first: bool) -> Any:
    require(x.ndim == 4 and downscale_factor >= 2, "it takes a batch of images, and blocks of at least 2")
    images = keras.ops.transpose(x, (0, 2, 3, 1)) if blocks_first else x
    y = keras.ops.space_to_depth(
        images, downscale_factor, data_format="channels_last" if blocks_first else "channels_first"
    )
    return keras.ops.transpose(y, (0, 3, 1, 2)) if blocks_first else y
