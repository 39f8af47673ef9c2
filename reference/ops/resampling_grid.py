"""The two halves of a spatial transformer: a grid of positions, and sampling at them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from layerdiff.reference.arrays import Array, Indices, bare, namespace, scatter_add, transposed
from layerdiff.reference.branches import above
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.windows import per_axis

from .resampling import cubic
from .resampling_axes import weighted

Interpolation: TypeAlias = Callable[[Array, str], tuple[Array, Array, Array]]
CUBIC_COEFFICIENT = -0.75


@dataclass(frozen=True)
class _Stencil:
    """What each position reads along one axis. All three are (N, positions, taps)."""

    index: Indices
    weight: Array
    slope: Array  # of the weight, in the position


def _beyond(position: Array, mark: Array) -> Array:
    """`above`, for a position that is no more accurate near 0 than near 1."""
    size = abs(mark) + 1
    return above(bare(position) - mark + size, size)


def _cubic_slope(t: Array, a: float) -> Array:
    xp, u = namespace(t), abs(t)
    return xp.sign(t) * xp.where(u >= 1, a * (u - 2) * (3 * u - 4), u * (3 * (a + 2) * u - 2 * (a + 3)))


def interpolation(position: Array, mode: str) -> tuple[Array, Array, Array]:
    """The taps, weights and slopes on an axis without ends, for positions of shape (..., 1)."""
    xp = namespace(position)
    floor = bare(xp.floor(position))
    if mode == "nearest":
        return floor + (_beyond(position, floor + 0.5) > 0.5), 1 + 0 * floor, 0 * floor
    if mode == "bicubic":
        taps = floor + xp.arange(-1, 3)
        return taps, cubic(position - taps, CUBIC_COEFFICIENT), _cubic_slope(position - taps, CUBIC_COEFFICIENT)
    nearest = xp.rint(bare(position))  # with both of its neighbours, since a kink has a slope on either side
    t, right = position - nearest, _beyond(position, nearest)
    weight = xp.concatenate([xp.maximum(-t, 0), 1 - abs(t), xp.maximum(t, 0)], axis=-1)
    return nearest + xp.arange(-1, 2), weight, xp.concatenate([right - 1, 1 - 2 * right, right], axis=-1)


def _stencil(taps: Array, weight: Array, slope: Array, length: int, padding_mode: str, align_corners: bool) -> _Stencil:
    """Bring the taps that are beyond the ends of the axis back in."""
    xp = namespace(weight)
    taps = xp.where(xp.isfinite(taps), taps, 0)  # such a position has weights of NaN
    if padding_mode == "reflection":
        period = max(2 * length - 2, 1) if align_corners else 2 * length
        taps = taps % period
        taps = xp.minimum(taps, period - taps - (not align_corners))
    index = xp.clip(taps, 0, length - 1)
    read = (index == taps) | (padding_mode != "zeros")
    return _Stencil(index.astype(int), xp.where(read, weight, 0), xp.where(read, slope, 0))


def _outer(factors: Sequence[Array]) -> Array:
    """The product of one factor for each axis, for every combination of their taps."""
    product = factors[0]
    for factor in factors[1:]:
        product = _merged(product[..., None] * factor[..., None, :])
    return product


def _merged(taps: Array) -> Array:
    return taps.reshape(*taps.shape[:-2], math.prod(taps.shape[-2:]))


def sample(
    interpolate: Interpolation,
    x: Array,
    grid: Array,
    mode: str,
    padding_mode: str,
    align_corners: bool | None,
    normalized: bool,
) -> Result:
    """`grid_sample`, with its weights from `interpolate`."""
    xp, rank = namespace(x), x.ndim - 2
    require(rank >= 1 and all(x.shape[2:]), f"x must have shape (N, C, *spatial) with no empty side, not {x.shape}")
    require(grid.ndim == x.ndim, f"grid must have {x.ndim} axes, as x has, not {grid.ndim}")
    require_shape("grid", grid, (len(x), *grid.shape[1:-1], rank))
    require(mode in ("bilinear", "nearest", "bicubic"), f"there is no mode {mode!r}")
    require(padding_mode in ("zeros", "border", "reflection"), f"there is no padding_mode {padding_mode!r}")
    (batch, channels, *lengths), outputs = x.shape, grid.shape[1:-1]
    points = grid.reshape(batch, math.prod(outputs), rank)[..., ::-1]
    scales = [(length - bool(align_corners)) / 2 if normalized else 1 for length in lengths]
    index, stencils = xp.arange(batch).reshape(batch, 1, 1), []
    for axis, (length, scale) in enumerate(zip(lengths, scales, strict=True)):
        position = points[..., axis]
        if normalized:
            position = (position + 1) * scale - (0 if align_corners else 0.5)
        stencils.append(_stencil(*interpolate(position[..., None], mode), length, padding_mode, bool(align_corners)))
        index = _merged(index[..., None] * length + stencils[-1].index[..., None, :])
    pixels = xp.moveaxis(x, 1, -1).reshape(batch * math.prod(lengths), channels)
    values, weight = pixels[index], _outer([s.weight for s in stencils])[..., None]  # (N, positions, taps, C or 1)
    y = weighted(weight, values).sum(axis=2)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dy = xp.moveaxis(dy, 1, -1).reshape(y.shape)[:, :, None]
        dpixels = scatter_add(weighted(weight, dy), index, len(pixels))
        dpoints = []
        for along, scale in zip(stencils, scales, strict=True):
            slope = _outer([s.slope if s is along else s.weight for s in stencils])[..., None]
            dpoints.append(scale * (weighted(slope, values) * dy).sum(axis=(2, 3)))
        dx = xp.moveaxis(dpixels.reshape(batch, *lengths, channels), -1, 1)
        return dx, xp.stack(dpoints[::-1], axis=-1).reshape(grid.shape)

    return xp.moveaxis(y.reshape(batch, *outputs, channels), -1, 1), pullback


@op
def grid_sample(
    x: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    normalized: bool = True,
) -> Result:
    """Interpolate x, (N, C, *spatial), at the positions in grid, (N, *outputs, rank), whose last axis runs x, y[, z].

    -1 and 1 are the outer edges of the end elements, or their centres if `align_corners`. Unless `normalized`, the grid
    counts in elements instead, from 0 at the centre of the first. Beyond its ends x is "zeros", repeats its "border",
    or is its own "reflection" about those same edges or centres.

    `mode` is "bilinear", "bicubic" (Keys' kernel with a = -0.75) or "nearest". On an element's centre "bilinear" has a
    kink, and takes the slope before it. Half way between two, "nearest" takes the first.
    """
    return sample(interpolation, x, grid, mode, padding_mode, align_corners, normalized)


@op
def affine_grid(x: Array, size: Sequence[int], align_corners: bool | None = None) -> Result:
    """The grid x · (u, v[, w], 1) for `grid_sample`, from matrices x of shape (N, 2, 3) or (N, 3, 4).

    `size` is (N, C, [D,] H, W). u, v and w run over the centres of the elements along W, H and D, in the terms of
    `grid_sample`. An axis of one element has it at 0.
    """
    xp, rank = namespace(x), len(size) - 2
    require(rank in (2, 3), f"size must be (N, C, H, W) or (N, C, D, H, W), not {size}")
    require_shape("x", x, (size[0], rank, rank + 1))
    lengths = per_axis("the spatial size", size[2:], rank)
    base = xp.ones_like(x, shape=(*lengths, rank + 1))
    for column, length in enumerate(reversed(lengths)):
        steps = xp.zeros_like(x, shape=length) + xp.arange(length)
        centres = 2 * steps / (length - 1) - 1 if align_corners and length > 1 else (2 * steps + 1) / length - 1
        base[..., column] = centres.reshape(length, *[1] * column)
    base = base.reshape(-1, rank + 1)
    y = base @ transposed(x)
    return y.reshape(len(x), *lengths, rank), lambda dy: (transposed(dy.reshape(y.shape)) @ base,)
