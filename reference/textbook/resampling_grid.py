"""Sampling on a grid, with weights that are accurate against 1 rather than against themselves."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, bare, namespace
from layerdiff.reference.definition import standard
from layerdiff.reference.ops.resampling_grid import CUBIC_COEFFICIENT, grid_sample, interpolation, sample


def weights_from_the_fraction(position: Array, mode: str) -> tuple[Array, Array, Array]:
    """The position passes through its distance from the element before it, and the cubic is evaluated in powers."""
    xp, a = namespace(position), CUBIC_COEFFICIENT
    floor = xp.floor(position)
    if mode != "bicubic":
        return interpolation(floor + (position - floor), mode)
    offsets = xp.arange(-1, 3)
    t, inner = abs(position - floor - offsets), (offsets == 0) | (offsets == 1)
    weight = xp.where(inner, ((a + 2) * t - (a + 3)) * t * t + 1, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a)
    slope = xp.where(inner, (3 * (a + 2) * t - 2 * (a + 3)) * t, (3 * a * t - 10 * a) * t + 8 * a)
    return bare(floor) + offsets, weight, xp.where(offsets > 0, -slope, slope)


standard(grid_sample)(functools.partial(sample, weights_from_the_fraction))
