"""Calls that resize, sample or shuffle."""

from __future__ import annotations

from typing import Any

import numpy as np

from .readers import F, Spelt, reads, sizes


@reads("F.interpolate")
def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Spelt | None:
    factors = None if scale_factor is None else sizes(np.asarray(sizes(scale_factor), float))
    options: dict[str, Any] = {"size": sizes(size), "scale_factor": factors}
    if mode == "area":
        return Spelt("resize_area", F + "interpolate", {"x": input}, options)
    options["recompute_scale_factor"] = recompute_scale_factor or None
    if mode in ("nearest", "nearest-exact"):
        return Spelt("resize_nearest", F + "interpolate", {"x": input}, {**options, "mode": mode})
    if mode not in ("linear", "bilinear", "trilinear", "bicubic"):
        return None
    options |= {"align_corners": align_corners or None, "antialias": bool(antialias)}
    return Spelt(f"resize_{mode}", F + "interpolate", {"x": input}, options)


@reads("F.grid_sample")
def grid_sample(
    input: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Spelt:
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners or None}
    return Spelt("grid_sample", F + "grid_sample", {"x": input, "grid": grid}, options)


@reads("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sampler(input: Any, grid: Any, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Spelt:
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return grid_sample(input, grid, mode, ("zeros", "border", "reflection")[padding_mode], align_corners)


@reads("F.affine_grid affine_grid_generator")
def affine_grid(theta: Any, size: Any, align_corners: bool | None = None) -> Spelt:
    options = {"size": size, "align_corners": align_corners or None}
    return Spelt("affine_grid", F + "affine_grid", {"x": theta}, options)


@reads("pixel_shuffle")
def pixel_shuffle(input: Any, upscale_factor: int) -> Spelt:
    return Spelt("pixel_shuffle", F + "pixel_shuffle", {"x": input}, {"upscale_factor": upscale_factor})


@reads("pixel_unshuffle")
def pixel_unshuffle(input: Any, downscale_factor: int) -> Spelt:
    return Spelt("pixel_unshuffle", F + "pixel_unshuffle", {"x": input}, {"downscale_factor": downscale_factor})


@reads("channel_shuffle", "channel_shuffle")
@reads("native_channel_shuffle", "native_channel_shuffle")
def channel_shuffle(name: str, input: Any, groups: int) -> Spelt:
    return Spelt("channel_shuffle", F + name, {"x": input}, {"groups": groups})
