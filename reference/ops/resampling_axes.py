"""Where each element of a resized axis lies in the input, and the weighted sums that read it there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Result, require
from layerdiff.reference.windows import Sizes, per_axis

Factors: TypeAlias = float | Sequence[float]
COORDINATES = ("half_pixel", "half_pixel_symmetric", "asymmetric")  # as ONNX names them
HALF = Fraction(1, 2)


@dataclass(frozen=True)
class Axis:
    """Output i lies at start + i · step, where input j lies at j. Both are exact, so no position is rounded twice."""

    length: int  # of the input
    count: int  # of the output
    start: Fraction
    step: Fraction

    def distances(self, x: Array, taps: Array | int = 0) -> Array:
        """How far each output lies beyond each of its taps: (count, taps), in the dtype of x."""
        unit = math.lcm(self.start.denominator, self.step.denominator)
        start, step, whole = (x.dtype.type(int(value * unit)) for value in (self.start, self.step, 1))
        return (start + step * namespace(x).arange(self.count)[:, None] - whole * taps) / whole

    def around(self, x: Array, radius: Fraction) -> Indices:
        """For each output, the inputs within the radius, and perhaps one more. Some may be beyond the edges."""
        xp, reach = namespace(x), math.floor(radius + HALF)
        return xp.rint(self.distances(x)).astype(int) + xp.arange(-reach, reach + 1)


@dataclass(frozen=True)
class Taps:
    """Output i is Σₖ weight[i, k] · x[index[i, k]]."""

    index: Indices
    weight: Array


def resized_axes(
    shape: tuple[int, ...],
    size: Sizes | None,
    scale_factor: Factors | None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    coordinates: str = "half_pixel",
) -> list[Axis]:
    """The spatial axes of (N, C, *spatial). `resize_linear` explains the options."""
    lengths = shape[2:]
    require(lengths, f"x must have a batch, a channel and a spatial axis, but has shape {shape}")
    require(all(lengths), "a spatial axis is empty")
    require((size is None) != (scale_factor is None), "give either size or scale_factor")
    require(size is None or not recompute_scale_factor, "recompute_scale_factor needs a scale_factor")
    require(coordinates in COORDINATES, f"coordinates must be one of {COORDINATES}, not {coordinates!r}")
    factors = () if scale_factor is None else factors_per_axis(scale_factor, len(lengths))
    scaled = [math.floor(length * factor) for length, factor in zip(lengths, factors, strict=False)]
    require(all(scaled), f"a scale_factor of {scale_factor} leaves nothing of {lengths}")
    counts = per_axis("size", scaled if size is None else size, len(lengths))
    axes = []
    for axis, (length, count) in enumerate(zip(lengths, map(int, counts), strict=True)):
        step = 1 / _as_meant(factors[axis]) if factors and not recompute_scale_factor else Fraction(length, count)
        if align_corners:
            start, step = Fraction(0), Fraction(length - 1, count - 1) if count > 1 else Fraction(0)
        elif coordinates == "half_pixel_symmetric":
            start = (length - 1 - (count - 1) * step) / 2
        else:
            start = (step - 1) / 2 if coordinates == "half_pixel" else Fraction(0)
        axes.append(Axis(length, count, start, step))
    return axes


def factors_per_axis(scale_factor: Factors, rank: int) -> tuple[float, ...]:
    factors = tuple(scale_factor) if isinstance(scale_factor, Sequence) else (scale_factor,) * rank
    valid = len(factors) == rank and all(0 < factor < math.inf for factor in factors)
    require(valid, f"scale_factor must be one or {rank} positive numbers, not {scale_factor!r}")
    return factors


def _as_meant(factor: float) -> Fraction:
    """1/10 for 0.1: the simple fraction that rounds to this float, if there is one."""
    exact = Fraction(float(factor))
    simple = exact.limit_denominator(10_000)
    return simple if float(simple) == factor else exact


def weighted(weight: Array, values: Array) -> Array:
    """The product, in which a weight of 0 reads nothing, not even a NaN."""
    return namespace(values).where(weight == 0, 0, weight * values)


def resample(x: Array, axes: Sequence[Taps]) -> Result:
    """Apply the taps of each spatial axis in turn. The pullback sends each cotangent back along the same taps."""
    xp = namespace(x)
    y = x
    for axis, taps in enumerate(axes, 2):
        y = xp.moveaxis(weighted(taps.weight, xp.moveaxis(y, axis, -1)[..., taps.index]).sum(axis=-1), -1, axis)

    def pullback(dy: Array) -> tuple[Array]:
        for axis, taps in enumerate(axes, 2):
            terms = xp.moveaxis(weighted(taps.weight, xp.moveaxis(dy, axis, -1)[..., None]), (-2, -1), (0, 1))
            dy = xp.moveaxis(scatter_add(terms, taps.index, x.shape[axis]), 0, axis)
        return (dy,)

    return y, pullback
