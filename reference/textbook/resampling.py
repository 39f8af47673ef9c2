"""Resizing as kernels do it: positions in floats, and all of an output's taps in one sum.

A position is off by a rounding of its own size, which on a long axis is many roundings of a weight. No sound kernel
holds a position in 16 bits, so that rounding is never coarser than float32's.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from layerdiff.reference.arrays import Array, Indices, bare, namespace
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.resampling import (
    Filter,
    area_taps,
    cubic_filter,
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_linear,
    resize_trilinear,
    triangle,
)
from layerdiff.reference.ops.resampling_axes import Axis, Taps, resample, resized_axes

SINGLE_EPS = 2.0**-23


def _error(x: Array, size: Array) -> Array:
    """0 in exact arithmetic. Otherwise one rounding of numbers of this size, as x is rounded or as float32 is."""
    xp = namespace(x)
    relative = bare(xp.ones_like(x, shape=size.shape) * 1) - 1
    return size * xp.clip(relative, -SINGLE_EPS, SINGLE_EPS)


def _rounded_distances(axis: Axis, x: Array, taps: Indices) -> Array:
    return axis.distances(x, taps) + _error(x, abs(axis.distances(x)) + 1)


def _in_one_sum(x: Array, axes: list[Taps]) -> Result:
    index, weight = axes[0].index, axes[0].weight
    for taps, length in zip(axes[1:], x.shape[3:], strict=True):
        outputs = len(index) * len(taps.index)
        index = (index[:, None, :, None] * length + taps.index[:, None]).reshape(outputs, -1)
        weight = (weight[:, None, :, None] * taps.weight[:, None]).reshape(outputs, -1)
    y, pullback = resample(x.reshape(*x.shape[:2], math.prod(x.shape[2:])), [Taps(index, weight)])
    shape = (*x.shape[:2], *(len(taps.index) for taps in axes))
    return y.reshape(shape), lambda dy: (pullback(dy.reshape(y.shape))[0].reshape(x.shape),)


def _filtered(x: Array, weigh: Filter, geometry: dict[str, Any]) -> Result:
    return _in_one_sum(x, [weigh.taps(x, axis, _rounded_distances) for axis in resized_axes(x.shape, **geometry)])


@standard(resize_linear)
@standard(resize_bilinear)
@standard(resize_trilinear)
def linear_from_a_rounded_fraction(x: Array, antialias: bool, **geometry: Any) -> Result:
    """The weights are t and 1 - t, where t has the dtype of x."""
    xp = namespace(x)

    def kernel(t: Array) -> Array:
        return bare(triangle(xp.zeros_like(x, shape=t.shape) + t))

    return _filtered(x, Filter(kernel, 1, antialias), geometry)


@standard(resize_bicubic)
def cubic_in_powers(
    x: Array, antialias: bool, cubic_coefficient: float | None, edges: str | None, **geometry: Any
) -> Result:
    exact = cubic_filter(antialias, cubic_coefficient, edges)

    def kernel(t: Array) -> Array:
        cancelling = 4 * abs(t) * (abs(t) <= 2)  # the size of the terms of the polynomial
        return exact.kernel(t) + _error(x, cancelling)

    return _filtered(x, replace(exact, kernel=kernel), geometry)


@standard(resize_area)
def area_between_rounded_edges(x: Array, fractional: bool, **geometry: Any) -> Result:
    axes = resized_axes(x.shape, recompute_scale_factor=geometry["size"] is None, **geometry)
    return _in_one_sum(x, [area_taps(x, axis, fractional, lambda edge: edge + _error(x, edge)) for axis in axes])
