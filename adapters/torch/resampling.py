"""Resampling in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..resampling import Factor, cubic_kernel, placement
from ..windows import Size

PLACEMENTS = ("corners", "half_pixel", "scaled half_pixel")


@binding("resize_nearest", api="torch.nn.functional.interpolate")
def resize_nearest(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    require(x.ndim <= 5, "there are at most three spatial axes")
    require(not align_corners, "only interpolating modes align corners")
    return F.interpolate(
        x,
        size,
        scale_factor,
        mode=mode,
        align_corners=None,
        recompute_scale_factor=recompute_scale_factor,
        antialias=False,
    )


@binding("resize_linear", api="torch.nn.functional.interpolate")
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
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) in PLACEMENTS,
        "it has no such coordinates",
    )
    require(not antialias, "only images are antialiased")
    return F.interpolate(
        x,
        size,
        scale_factor,
        mode="linear",
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
    )


@binding("resize_bilinear", api="torch.nn.functional.interpolate")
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
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) in PLACEMENTS,
        "it has no such coordinates",
    )
    return F.interpolate(
        x,
        size,
        scale_factor,
        mode="bilinear",
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
    )


@binding("resize_trilinear", api="torch.nn.functional.interpolate")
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
    require(
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) in PLACEMENTS,
        "it has no such coordinates",
    )
    require(not antialias, "only images are antialiased")
    return F.interpolate(
        x,
        size,
        scale_factor,
        mode="trilinear",
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
    )


@binding(
    "resize_bicubic",
    api="torch.nn.functional.interpolate",
    note="antialias also changes the kernel, even when enlarging",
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
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) in PLACEMENTS,
        "it has no such coordinates",
    )
    require(
        cubic_kernel(antialias, cubic_coefficient, edges) == cubic_kernel(antialias, None, None),
        "antialias sets the kernel",
    )
    return F.interpolate(
        x,
        size,
        scale_factor,
        mode="bicubic",
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
    )


@binding("resize_area", api="torch.nn.functional.interpolate")
def resize_area(x: Any, *, size: Size | None, scale_factor: Factor | None, fractional: bool) -> Any:
    require(x.ndim <= 5, "there are at most three spatial axes")
    require(not fractional, "it is adaptive average pooling")
    return F.interpolate(
        x, size, scale_factor, mode="area", align_corners=None, recompute_scale_factor=None, antialias=False
    )


@binding("grid_sample", api="torch.nn.functional.grid_sample")
def grid_sample(
    x: Any, grid: Any, *, mode: str, padding_mode: str, align_corners: bool | None, normalized: bool
) -> Any:
    require(normalized, "the grid runs from -1 to 1")
    return F.grid_sample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners))


@binding("affine_grid", api="torch.nn.functional.affine_grid")
def affine_grid(x: Any, *, size: tuple[int, ...], align_corners: bool | None) -> Any:
    require(min(size) > 0, "every size must be positive")
    return F.affine_grid(x, list(size), align_corners=bool(align_corners))


@binding("pixel_shuffle", api="torch.nn.functional.pixel_shuffle")
def pixel_shuffle(x: Any, *, upscale_factor: int, blocks_first: bool) -> Any:
    require(not blocks_first, "the channels of one block are neighbours")
    return F.pixel_shuffle(x, upscale_factor=upscale_factor)


@binding("pixel_unshuffle", api="torch.nn.functional.pixel_unshuffle")
def pixel_unshuffle(x: Any, *, downscale_factor: int, blocks_first: bool) -> Any:
    require(not blocks_first, "the channels of one block are neighbours")
    return F.pixel_unshuffle(x, downscale_factor=downscale_factor)


@binding("channel_shuffle", api="torch.nn.functional.channel_shuffle")
def channel_shuffle(x: Any, *, groups: int) -> Any:
    return F.channel_shuffle(x, groups=groups)


@binding("channel_shuffle", api="torch.nn.functional.native_channel_shuffle")
def native_channel_shuffle(x: Any, *, groups: int) -> Any:
    return F.native_channel_shuffle(x, groups=groups)
