"""Resampling in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..resampling import Factor, cubic_kernel, new_size, placement
from ..windows import Size, sizes
from .layout import channels_first, channels_last


def resize(x: Any, size: tuple[int, ...], method: str, antialias: bool) -> Any:
    require(x.ndim == 4, "it takes only images")
    return channels_first(
        tf.image.resize(channels_last(x, x.ndim - 2), size, method=method, antialias=antialias), x.ndim
    )


def resize_v1(x: Any, size: tuple[int, ...], method: str, where: str) -> Any:
    require(x.ndim == 4, "it takes only images")
    require(where in ("corners", "asymmetric"), "it aligns the first elements, or the corners")
    images = channels_last(x, x.ndim - 2)
    return channels_first(
        tf.compat.v1.image.resize(images, size, method=method, align_corners=where == "corners"), x.ndim
    )


@binding("resize_nearest", api="tf.image.resize", defaults={"mode": "nearest-exact"}, partial=True)
def resize_nearest(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    require(mode == "nearest-exact", "it takes the nearest element")
    return resize(x, new_size(x.shape, size, scale_factor), "nearest", False)


@binding("resize_nearest", api="tf.compat.v1.image.resize", partial=True)
def resize_nearest_v1(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    require(mode == "nearest" or bool(align_corners), "it rounds down, unless it aligns the corners")
    return resize_v1(
        x,
        new_size(x.shape, size, scale_factor),
        "nearest",
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, "asymmetric"),
    )


@binding("resize_bilinear", api="tf.image.resize", returns="float32", precision="float32", partial=True)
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
    return resize(x, new_size(x.shape, size, scale_factor), "bilinear", antialias)


@binding(
    "resize_bilinear",
    api="tf.compat.v1.image.resize",
    defaults={"coordinates": "asymmetric"},
    returns="float32",
    precision="float32",
    partial=True,
)
def resize_bilinear_v1(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
) -> Any:
    require(not antialias, "there is no antialias")
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return resize_v1(x, new_size(x.shape, size, scale_factor), "bilinear", where)


@binding(
    "resize_bicubic",
    api="tf.image.resize",
    defaults={"cubic_coefficient": -0.5, "edges": "renormalize"},
    returns="float32",
    precision="float32",
    partial=True,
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
    return resize(x, new_size(x.shape, size, scale_factor), "bicubic", antialias)


@binding(
    "resize_bicubic",
    api="tf.compat.v1.image.resize",
    defaults={"coordinates": "asymmetric"},
    returns="float32",
    precision="float32",
    partial=True,
)
def resize_bicubic_v1(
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
    require(not antialias, "there is no antialias")
    require(
        cubic_kernel(antialias, cubic_coefficient, edges) == "OpenCV", "its cubic has a = -0.75 and repeats the edges"
    )
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return resize_v1(x, new_size(x.shape, size, scale_factor), "bicubic", where)


@binding("resize_area", api="tf.image.resize", defaults={"fractional": True}, returns="float32", precision="float32")
def resize_area(x: Any, *, size: Size | None, scale_factor: Factor | None, fractional: bool) -> Any:
    require(fractional, "an element counts by the part that is covered")
    return resize(x, new_size(x.shape, size, scale_factor), "area", False)


@binding("pixel_shuffle", api="tf.nn.depth_to_space", defaults={"blocks_first": True})
def pixel_shuffle(x: Any, *, upscale_factor: int, blocks_first: bool) -> Any:
    require(blocks_first, "the channels of one pixel are neighbours")
    require(x.ndim == 4 and upscale_factor >= 2, "it takes a batch of images, and blocks of at least 2")
    return channels_first(
        tf.nn.depth_to_space(channels_last(x, x.ndim - 2), block_size=upscale_factor, data_format="NHWC"), x.ndim
    )


@binding("pixel_unshuffle", api="tf.nn.space_to_depth", defaults={"blocks_first": True})
def pixel_unshuffle(x: Any, *, downscale_factor: int, blocks_first: bool) -> Any:
    require(blocks_first, "the channels of one pixel are neighbours")
    require(x.ndim == 4 and downscale_factor >= 2, "it takes a batch of images, and blocks of at least 2")
    return channels_first(
        tf.nn.space_to_depth(channels_last(x, x.ndim - 2), block_size=downscale_factor, data_format="NHWC"), x.ndim
    )


@binding("space_to_batch", api="tf.nn.space_to_batch", note="the spatial axes come straight after the batch")
def space_to_batch(x: Any, *, block_shape: Size, paddings: tuple[tuple[int, int], ...] | None) -> Any:
    require(x.ndim <= 6, "there are at most four spatial axes")
    blocks, pads = sizes(block_shape, x.ndim - 2), paddings or ((0, 0),) * (x.ndim - 2)
    return channels_first(tf.nn.space_to_batch(channels_last(x, x.ndim - 2), block_shape=blocks, paddings=pads), x.ndim)
