"""Resampling in jax."""

from typing import Any

import jax
import jax.numpy as jnp

from ..binding import binding, require
from ..resampling import Factor, cubic_kernel, index_mode, new_size, placement
from ..windows import Size


@binding("resize_nearest", api="jax.image.resize", defaults={"mode": "nearest-exact"})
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
    return jax.image.resize(
        x, (*x.shape[:2], *new_size(x.shape, size, scale_factor)), method="nearest", antialias=False
    )


@binding("resize_linear", api="jax.image.resize", defaults={"antialias": True})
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
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    return jax.image.resize(
        x, (*x.shape[:2], *new_size(x.shape, size, scale_factor)), method="linear", antialias=antialias
    )


@binding("resize_bilinear", api="jax.image.resize", defaults={"antialias": True})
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
    return jax.image.resize(
        x, (*x.shape[:2], *new_size(x.shape, size, scale_factor)), method="bilinear", antialias=antialias
    )


@binding("resize_trilinear", api="jax.image.resize", defaults={"antialias": True})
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
        placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates) == "half_pixel",
        "it has half-pixel coordinates, from the two sizes",
    )
    return jax.image.resize(
        x, (*x.shape[:2], *new_size(x.shape, size, scale_factor)), method="trilinear", antialias=antialias
    )


@binding(
    "resize_bicubic",
    api="jax.image.resize",
    defaults={"antialias": True, "cubic_coefficient": -0.5, "edges": "renormalize"},
    note="the method 'bicubic-pytorch' has torch's kernels",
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
    kernel = cubic_kernel(antialias, cubic_coefficient, edges)
    require(kernel is not None, "it has no such cubic")
    return jax.image.resize(
        x,
        (*x.shape[:2], *new_size(x.shape, size, scale_factor)),
        method="bicubic" if kernel == "Pillow" else "bicubic-pytorch",
        antialias=antialias,
    )


@binding("resize_area", api="jax.image.resize", defaults={"fractional": True})
def resize_area(x: Any, *, size: Size | None, scale_factor: Factor | None, fractional: bool) -> Any:
    require(fractional, "an element counts by the part that is covered")
    return jax.image.resize(x, (*x.shape[:2], *new_size(x.shape, size, scale_factor)), method="area", antialias=True)


@binding(
    "grid_sample",
    api="jax.scipy.ndimage.map_coordinates",
    defaults={"normalized": False},
    note="it takes one array with no batch or channels, and coordinates in the order of its axes",
    returns="int32",
)
def grid_sample(
    x: Any, grid: Any, *, mode: str, padding_mode: str, align_corners: bool | None, normalized: bool
) -> Any:
    require(not normalized, "coordinates count in elements")
    require(mode != "bicubic", "the order is at most 1")
    order, fill = int(mode == "bilinear"), index_mode(padding_mode, align_corners)
    sample = jax.vmap(lambda plane, at: jax.scipy.ndimage.map_coordinates(plane, list(at), order, fill), (0, None))
    return jax.vmap(sample)(x, jnp.moveaxis(grid[..., ::-1], -1, 1))
