"""Resampling in MLX."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..binding import binding, require
from ..resampling import Factor, cubic_kernel, new_size, placement
from ..windows import Size


def upsample(
    x: Any, size: Size | None, scale_factor: Factor | None, where: str, mode: str, antialias: bool = False
) -> Any:
    require(where in ("corners", "half_pixel", "scaled half_pixel_symmetric"), "it aligns the middles, or the corners")
    require(not (antialias and where == "corners"), "antialias cannot align the corners")
    counts = new_size(x.shape, size, scale_factor)
    ratios = tuple(m / n for n, m in zip(x.shape[2:], counts, strict=True))
    scale = scale_factor if scale_factor and where.startswith("scaled") else ratios
    require(new_size(x.shape, None, scale) == counts, "it takes a factor, and this one rounds to a smaller size")
    layer = nn.Upsample(scale, mode=mode, align_corners=where == "corners", antialias=antialias)
    return mx.moveaxis(layer(mx.moveaxis(x, 1, -1)), -1, 1)


@binding(
    "resize_nearest",
    api="mlx.nn.Upsample",
    defaults={"mode": "nearest-exact on an axis that grows", "recompute_scale_factor": True},
)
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
        "its step follows from the two sizes",
    )
    axes = tuple(zip(x.shape[2:], new_size(x.shape, size, scale_factor), strict=True))
    require(all(m % n == 0 or (m > n) == (mode == "nearest-exact") for n, m in axes), "growth sets the mode")
    return upsample(x, size, scale_factor, "half_pixel", "nearest")


@binding("resize_linear", api="mlx.nn.Upsample", defaults={"coordinates": "half_pixel_symmetric"})
def resize_linear(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
) -> Any:
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return upsample(x, size, scale_factor, where, "linear", antialias)


@binding("resize_bilinear", api="mlx.nn.Upsample", defaults={"coordinates": "half_pixel_symmetric"})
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
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return upsample(x, size, scale_factor, where, "linear", antialias)


@binding("resize_trilinear", api="mlx.nn.Upsample", defaults={"coordinates": "half_pixel_symmetric"})
def resize_trilinear(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
) -> Any:
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return upsample(x, size, scale_factor, where, "linear", antialias)


@binding("resize_bicubic", api="mlx.nn.Upsample", defaults={"coordinates": "half_pixel_symmetric"})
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
        cubic_kernel(antialias, cubic_coefficient, edges) == cubic_kernel(antialias, None, None),
        "antialias sets the kernel",
    )
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return upsample(x, size, scale_factor, where, "cubic", antialias)
