"""Resizing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Convention, Item, Options, Tensors, declare, each
from layerdiff.cases.declare.draw import LONG, Draw
from layerdiff.cases.model.dtypes import SINGLE, Values
from layerdiff.reference.ops.resampling import nearest_axes
from layerdiff.reference.ops.resampling_axes import COORDINATES, factors_per_axis, resized_axes

from .windows import beyond_torch, shape_of_rank, uneven

ANY_RANK = (2, 1, 2, 3)


def spatial_rank(d: Draw, ranks: tuple[int, ...]) -> int:
    """The number of spatial axes, which a pinned shape or a pinned option with a value for each axis decides."""
    if "x" in d.pins.shapes:
        return len(d.pins.shapes["x"]) - 2
    pinned = [len(value) for value in d.pins.options.values() if isinstance(value, tuple | list)]
    high = d.regime == "high_rank" and beyond_torch(d)
    return pinned[0] if pinned else d.choice("spatial axes", (4, 5, 6) if high else ranks)


def by_factor(d: Draw) -> bool:
    """Whether the call gives scale_factor rather than size."""
    for name in ("size", "scale_factor"):
        if d.options.get(name) is not None:
            return name == "scale_factor"
    if not d.narrowing.allows("scale_factor"):
        return False
    return not d.narrowing.allows("size") or d.choice("by factor", (False, True))


def resize(d: Draw, rank: int, taps: int, *, recomputes: bool = True, whole: int = 1) -> None:
    """x and its new size. An output reads `taps` elements along each axis. `whole` favours whole factors."""
    least = [1] * rank
    if by_factor(d):
        factors: list[Any] = [*(2, 3, uneven(rank, 1, 2)[1]) * whole, 0.5, 1.5, 0.7, 1.3, 2.3, 0.3]
        factor = d.option("scale_factor", [*factors, *uneven(rank, 0.6, 1.7)], required=True)
        least = [math.ceil(1 / part) for part in factors_per_axis(factor, rank)]
        if recomputes:
            d.option("recompute_scale_factor", (True, True, False))
    else:
        sizes: list[Any] = [3, 2, 1, 4, 5, 7, 6, *uneven(rank, 2, 9)]
        if d.regime in ("simd", "long"):  # many outputs to an input make a long sum in the backward pass
            for length in (16, 41, 100) if d.regime == "simd" else (300, 1000, 4099):
                sizes += uneven(rank, length, *[2] * max(rank - 1, 1))[:2]
        d.option("size", sizes, required=True)
    shape = shape_of_rank(d, rank, longest=(300, 300, *[LONG[-1] if rank == 1 else 5000] * rank), least=(1, *least))
    axes = resized_axes(shape, d.options.get("size"), d.options.get("scale_factor"))
    d.afford(math.prod(shape[:2]) * math.prod(max(axis.count, axis.length) * taps for axis in axes) // 2)
    d.tensor("x", shape)


def interpolate(d: Draw, rank: int, taps: int) -> None:
    if not d.option("align_corners", (True, True, False)):
        d.option("coordinates", COORDINATES if rank == 2 else COORDINATES[:2])  # "asymmetric" is for images alone
    d.option("antialias", (True, False))
    resize(d, rank, taps)


def on_a_boundary(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """The outputs whose position, computed in float32, may fall on either side of the boundary between two inputs."""
    x = tensors["x"]
    unsure = np.zeros(x.shape[:2], bool)
    for axis in nearest_axes(x.shape, **options):
        position = axis.distances(x)[:, 0]
        near = np.abs(position - np.rint(position)) < 2 * SINGLE.eps * position
        unit = math.lcm(axis.start.denominator, axis.step.denominator)
        exact = unit.bit_count() == 1 and unit * axis.length < 2**24
        unsure = unsure[..., None] | (near & (not exact))
    return {0: unsure}


def geometries(options: Options) -> list[Convention]:
    return [*each("coordinates", *COORDINATES), *each("align_corners", True), *each("recompute_scale_factor", True)]


def kernels(options: Options) -> list[Convention]:
    pairs = ((a, edges) for a in (-0.5, -0.75) for edges in ("renormalize", "replicate"))
    return [*(Convention({"cubic_coefficient": a, "edges": edges}) for a, edges in pairs), *geometries(options)]


@declare(
    undefined=on_a_boundary,
    conventions=lambda _: [*each("mode", "nearest-exact"), *each("recompute_scale_factor", True)],
)
def resize_nearest(d: Draw) -> None:
    rank = spatial_rank(d, ANY_RANK)
    d.option("mode", ("nearest-exact",))
    d.option("align_corners", (True, False) if rank == 2 else ())
    resize(d, rank, 1, whole=3)


@declare(conventions=geometries)
def resize_linear(d: Draw) -> None:
    interpolate(d, 1, 2)


@declare(conventions=geometries)
def resize_bilinear(d: Draw) -> None:
    interpolate(d, 2, 2)


@declare(conventions=geometries)
def resize_trilinear(d: Draw) -> None:
    interpolate(d, 3, 2)


@declare(conventions=kernels)
def resize_bicubic(d: Draw) -> None:
    interpolate(d, 2, 3)
    o = d.options
    if d.narrowing.names is not None:
        d.option("cubic_coefficient", (-0.5, -0.75))
        d.option("edges", ("renormalize", "replicate"))
    # Frameworks offer one other kernel, and only with half-pixel coordinates.
    elif not (o["align_corners"] or o["coordinates"] == "asymmetric") and d.option("cubic_coefficient", (-0.5,)):
        d.option("edges", ("renormalize",), required=True)


@declare()
def resize_area(d: Draw) -> None:
    d.option("fractional", (True,))
    resize(d, spatial_rank(d, ANY_RANK), 2, recomputes=False)
