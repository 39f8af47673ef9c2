"""Resampling as ONNX nodes."""

import math
from typing import Any

import numpy as np

from ..binding import binding, require
from ..resampling import Factor, factors, new_size, placement
from ..windows import Size
from .graph import constant, node, reshaped


def resized(x: Any, size: Size | None, scale_factor: Factor | None, where: str, **attributes: Any) -> Any:
    """`where` is the outputs' `placement`."""
    lengths = new_size(x.shape, size, scale_factor)
    attributes["coordinate_transformation_mode"] = "align_corners" if where == "corners" else where.split()[-1]
    if scale_factor is None or not where.startswith("scaled"):
        return node("Resize", x, None, None, (*x.shape[:2], *lengths), **attributes)
    scales = factors(scale_factor, x.ndim - 2)
    products = np.array(scales, np.float32) * np.array(x.shape[2:], np.float64)
    alike = all(tuple(own.astype(int)) == lengths for own in (products, products.astype(np.float32)))
    require(alike, "a factor is float32, which here gives another size")
    return node("Resize", x, None, constant(x, (1, 1, *scales), "float32"), **attributes)


@binding("resize_nearest", api="ai.onnx.Resize", note="by default it takes the nearest, and the earlier of two")
def resize_nearest(
    x: Any,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Any:
    coordinates = "asymmetric" if mode == "nearest" else "half_pixel"
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    rounding = "floor" if where.endswith("asymmetric") else "round_prefer_ceil"
    return resized(x, size, scale_factor, where, mode="nearest", nearest_mode=rounding)


@binding("resize_linear", api="ai.onnx.Resize")
@binding("resize_bilinear", api="ai.onnx.Resize")
@binding("resize_trilinear", api="ai.onnx.Resize")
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
    require(not (antialias and align_corners), "its kernel is stretched by the sizes' ratio, even between corners")
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    return resized(x, size, scale_factor, where, mode="linear", antialias=antialias, exclude_outside=antialias)


@binding(
    "resize_bicubic",
    api="ai.onnx.Resize",
    note="antialias changes neither the coefficient nor the edges",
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
    require(not (antialias and align_corners), "its kernel is stretched by the sizes' ratio, even between corners")
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    usual = -0.5 if antialias else -0.75
    kernel = {
        "cubic_coeff_a": usual if cubic_coefficient is None else float(cubic_coefficient),
        "exclude_outside": edges == "renormalize" if edges else antialias,
    }
    return resized(x, size, scale_factor, where, mode="cubic", antialias=antialias, **kernel)


@binding("grid_sample", api="ai.onnx.GridSample")
def grid_sample(
    x: Any, grid: Any, *, mode: str, padding_mode: str, align_corners: bool | None, normalized: bool
) -> Any:
    require(normalized, "the grid runs from -1 to 1")
    attributes = {"mode": mode.removeprefix("bi"), "padding_mode": padding_mode, "align_corners": bool(align_corners)}
    return node("GridSample", x, grid, **attributes)


@binding("affine_grid", api="ai.onnx.AffineGrid")
def affine_grid(x: Any, *, size: tuple[int, ...], align_corners: bool | None) -> Any:
    require(not align_corners or 1 not in size[2:], "an axis of one element has no two corners")
    return node("AffineGrid", x, size, align_corners=bool(align_corners))


def images(x: Any) -> Any:
    return x if x.ndim == 4 else reshaped(x, (math.prod(x.shape[:-3]), *x.shape[-3:]))


@binding("pixel_shuffle", api="ai.onnx.DepthToSpace", defaults={"blocks_first": True})
def pixel_shuffle(x: Any, *, upscale_factor: int, blocks_first: bool) -> Any:
    r, (*batch, channels, height, width) = upscale_factor, x.shape
    y = node("DepthToSpace", images(x), blocksize=r, mode="DCR" if blocks_first else "CRD")
    return y if x.ndim == 4 else reshaped(y, (*batch, channels // r**2, height * r, width * r))


@binding("pixel_unshuffle", api="ai.onnx.SpaceToDepth", defaults={"blocks_first": True})
def pixel_unshuffle(x: Any, *, downscale_factor: int, blocks_first: bool) -> Any:
    r, (*batch, channels, height, width) = downscale_factor, x.shape
    order = {} if blocks_first else {"mode": "CRD", "opset": 28}
    y = node("SpaceToDepth", images(x), blocksize=r, **order)
    return y if x.ndim == 4 else reshaped(y, (*batch, channels * r**2, height // r, width // r))
