"""Resampling in NNlib."""

import math

from ..binding import binding, require
from ..resampling import Factor, new_size, placement, whole_factors
from ..windows import Size
from .program import Array, Code, Program, backwards, julia

PADDINGS = {"zeros": Code(":zeros"), "border": Code(":border")}


@binding("resize_nearest", api="NNlib.upsample_nearest")
def resize_nearest(
    x: Array,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Program:
    factors = whole_factors(x.shape, size, scale_factor)
    require(factors is not None and not align_corners, "it repeats each element a whole number of times")
    return julia("NNlib.upsample_nearest($x, $factors)", x=x, factors=backwards(factors or ()))


@binding("resize_linear", api="NNlib.upsample_linear", defaults={"align_corners": True}, returns="int32")
@binding("resize_bilinear", api="NNlib.upsample_bilinear", defaults={"align_corners": True}, returns="int32")
@binding("resize_trilinear", api="NNlib.upsample_trilinear", defaults={"align_corners": True}, returns="int32")
def resize_linear(
    x: Array,
    *,
    size: Size | None,
    scale_factor: Factor | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    coordinates: str,
) -> Program:
    where = placement(x.shape, scale_factor, recompute_scale_factor, align_corners, coordinates)
    require(where in ("corners", "half_pixel"), "the two sizes set the step, and the corners or the edges meet")
    require(not antialias, "there is no antialiasing")
    name = ("linear", "bilinear", "trilinear")[x.ndim - 3]
    call = f"NNlib.upsample_{name}($x; size=$size{', align_corners=false' if where != 'corners' else ''})"
    return julia(call, x=x, size=backwards(new_size(x.shape, size, scale_factor)))


@binding("grid_sample", api="NNlib.grid_sample", defaults={"align_corners": True})
def grid_sample(
    x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: bool | None, normalized: bool
) -> Program:
    require(x.ndim in (4, 5), "it has two or three spatial axes")
    require(mode == "bilinear" and padding_mode in PADDINGS, "it is bilinear, with zeros or the border beyond")
    require(bool(align_corners) and normalized, "-1 and 1 are the centres of the end elements")
    call = "NNlib.grid_sample($x, $grid; padding_mode=$padding)"
    return julia(call, x=x, grid=grid, padding=PADDINGS[padding_mode]).having(kernel=True)


@binding("pixel_shuffle", api="NNlib.pixel_shuffle")
def pixel_shuffle(x: Array, *, upscale_factor: int, blocks_first: bool) -> Program:
    require(not blocks_first, "the channels of a block are neighbours")
    images = x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])
    program = julia("NNlib.pixel_shuffle($x, $factor)", x=images, factor=upscale_factor)
    return program.having(shape=lambda shape: (*x.shape[:-3], *shape[1:]))
