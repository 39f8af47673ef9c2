"""Resizing. Each op is linear in x, and works on one spatial axis at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.windows import Sizes

from .resampling_axes import HALF, Axis, Factors, Taps, resample, resized_axes


def triangle(t: Array) -> Array:
    return namespace(t).maximum(1 - abs(t), 0)


def cubic(t: Array, a: float) -> Array:
    """Keys' kernel, whose slope at 1 is a. In factors, it stays accurate near its zeros at 1 and 2."""
    xp, t = namespace(t), abs(t)
    inner = (t - 1) * ((a + 2) * t * t - t - 1)
    return xp.where(t >= 2, 0, xp.where(t >= 1, a * (t - 1) * (t - 2) * (t - 2), inner))


@dataclass(frozen=True)
class Filter:
    """Weighs each input by a kernel of its distance from the output."""

    kernel: Callable[[Array], Array]
    radius: int
    antialias: bool
    replicate: bool = False  # taps beyond an edge read the edge. Otherwise they are left out.

    def taps(self, x: Array, axis: Axis, distances: Callable[[Axis, Array, Indices], Array] = Axis.distances) -> Taps:
        xp = namespace(x)
        stretch = max(axis.step, Fraction(1)) if self.antialias else Fraction(1)
        index = axis.around(x, self.radius * stretch)
        inside = xp.clip(index, 0, axis.length - 1)
        weight = self.kernel(distances(axis, x, index) * stretch.denominator / stretch.numerator)
        weight = xp.where(self.replicate | (index == inside), weight, 0)
        return Taps(inside, weight / weight.sum(axis=-1, keepdims=True))

    def resize(self, x: Array, rank: int, *geometry: Any) -> Result:
        require(x.ndim == rank + 2, f"x must have {rank + 2} axes, not {x.ndim}")
        return resample(x, [self.taps(x, axis) for axis in resized_axes(x.shape, *geometry)])


def cubic_filter(antialias: bool, cubic_coefficient: float | None, edges: str | None) -> Filter:
    require(edges in (None, "replicate", "renormalize"), f"edges must be 'replicate' or 'renormalize', not {edges!r}")
    a = (-0.5 if antialias else -0.75) if cubic_coefficient is None else cubic_coefficient
    return Filter(functools.partial(cubic, a=a), 2, antialias, edges == "replicate" if edges else not antialias)


def nearest_axes(shape: tuple[int, ...], mode: str, align_corners: bool | None, **size: Any) -> list[Axis]:
    """Axes on which each output takes the floor of its position."""
    require(mode in ("nearest", "nearest-exact"), f"mode must be 'nearest' or 'nearest-exact', not {mode!r}")
    if mode == "nearest" and not align_corners:
        return resized_axes(shape, coordinates="asymmetric", **size)
    return [replace(axis, start=axis.start + HALF) for axis in resized_axes(shape, align_corners=align_corners, **size)]


def area_taps(x: Array, axis: Axis, fractional: bool, blur: Callable[[Array], Array] = lambda edge: edge) -> Taps:
    """Output i covers the input from i · step to (i + 1) · step. Here all lengths are times the count, and so whole."""
    xp = namespace(x)
    index = axis.around(x, (axis.step + 1) / 2)
    outputs = xp.arange(axis.count, dtype=x.dtype)[:, None]
    low, high = outputs * axis.length, (outputs + 1) * axis.length
    low, high = (blur(low), blur(high)) if fractional else (low, high)
    overlap = xp.maximum(xp.minimum(high, (index + 1) * axis.count) - xp.maximum(low, index * axis.count), 0)
    touched = (overlap > 0).astype(x.dtype)
    weight = overlap / axis.length if fractional else touched / touched.sum(axis=-1, keepdims=True)
    return Taps(xp.clip(index, 0, axis.length - 1), weight)


@op
def resize_nearest(
    x: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Result:
    """Each output copies one element of x, (N, C, *spatial). `resize_linear` defines the size and the step s.

    Output i takes input ⌊i·s⌋ in mode "nearest", and ⌊(i + ½)s⌋, which really is the nearest, in "nearest-exact".
    With `align_corners` it takes the nearest in either mode, and the later of two.
    """
    xp = namespace(x)
    axes = nearest_axes(
        x.shape,
        mode,
        align_corners,
        size=size,
        scale_factor=scale_factor,
        recompute_scale_factor=recompute_scale_factor,
    )
    source = xp.zeros((), int)  # of each output, in the flattened spatial axes
    for axis in axes:
        source = source[..., None] * axis.length + xp.floor(axis.distances(x)[:, 0]).astype(int)
    area = math.prod(x.shape[2:])

    def pullback(dy: Array) -> tuple[Array]:
        dx = scatter_add(xp.moveaxis(dy, (0, 1), (-2, -1)), source, area)
        return (xp.moveaxis(dx, 0, -1).reshape(x.shape),)

    return x.reshape(*x.shape[:2], area)[:, :, source], pullback


@op
def resize_linear(
    x: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    coordinates: str = "half_pixel",
) -> Result:
    """yᵢ = Σⱼ max(1 - |pᵢ - j|, 0) xⱼ over the sum of those weights, for x of shape (N, C, n).

    There are m = `size` or ⌊n · scale_factor⌋ outputs, a step s apart. That is 1 / scale_factor, or n / m if `size` or
    `recompute_scale_factor` is given. By `coordinates`, output i lies at pᵢ =

        "half_pixel"            (i + ½)s - ½                     the two first edges meet
        "half_pixel_symmetric"  (i - (m - 1)/2)s + (n - 1)/2     the two middles meet
        "asymmetric"            i·s                              the two first elements meet

    `align_corners` overrides these with pᵢ = i·s and s = (n - 1)/(m - 1), or 0 if m = 1. With `antialias`, an axis that
    shrinks has its kernel stretched by s.
    """
    geometry = size, scale_factor, align_corners, recompute_scale_factor, coordinates
    return Filter(triangle, 1, antialias).resize(x, 1, *geometry)


@op
def resize_bilinear(
    x: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    coordinates: str = "half_pixel",
) -> Result:
    """`resize_linear` along both spatial axes of x, (N, C, H, W)."""
    geometry = size, scale_factor, align_corners, recompute_scale_factor, coordinates
    return Filter(triangle, 1, antialias).resize(x, 2, *geometry)


@op
def resize_trilinear(
    x: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    coordinates: str = "half_pixel",
) -> Result:
    """`resize_linear` along the three spatial axes of x, (N, C, D, H, W)."""
    geometry = size, scale_factor, align_corners, recompute_scale_factor, coordinates
    return Filter(triangle, 1, antialias).resize(x, 3, *geometry)


@op
def resize_bicubic(
    x: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    coordinates: str = "half_pixel",
    cubic_coefficient: float | None = None,
    edges: str | None = None,
) -> Result:
    """`resize_bilinear` with Keys' kernel: (a + 2)t³ - (a + 3)t² + 1 up to a distance of 1, then a(t - 1)(t - 2)² to 2.

    a is `cubic_coefficient`. `edges` is "replicate" if taps beyond an edge read the edge, and "renormalize" if they are
    left out. The defaults are torch's: -0.75 and "replicate" as in OpenCV, but with `antialias`, -0.5 and "renormalize"
    as in Pillow.
    """
    geometry = size, scale_factor, align_corners, recompute_scale_factor, coordinates
    return cubic_filter(antialias, cubic_coefficient, edges).resize(x, 2, *geometry)


@op
def resize_area(
    x: Array, size: Sizes | None = None, scale_factor: Factors | None = None, fractional: bool = False
) -> Result:
    """The mean of x, (N, C, *spatial), over the box that each output covers. The boxes tile the input.

    Each element that a box touches counts in full, as in adaptive average pooling. If `fractional`, it counts by the
    part of it that is covered.
    """
    axes = resized_axes(x.shape, size, scale_factor, recompute_scale_factor=size is None)
    return resample(x, [area_taps(x, axis, fractional) for axis in axes])
