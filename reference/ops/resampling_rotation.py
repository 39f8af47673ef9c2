"""Turning an image."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, bare, namespace
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.tables import table

from .resampling_grid import interpolation, sample


@op
def rotate_image(x: Array, angle: float, mode: str = "bilinear") -> Result:
    """x, (N, C, H, W), turned counter-clockwise about its centre by `angle` radians. Beyond its edges are zeros."""
    require(x.ndim == 4, f"x must be (N, C, H, W), not {x.shape}")
    require(mode in ("bilinear", "nearest"), f"mode must be 'bilinear' or 'nearest', not {mode!r}")
    xp, (height, width) = namespace(x), x.shape[2:]
    cos, sin = xp.cos(table(x, angle) * 1), xp.sin(table(x, angle) * 1)  # the angle is rounded too
    middle_row, middle_column = (height - 1) / 2, (width - 1) / 2
    down, across = table(x, xp.arange(height)[:, None] - middle_row), table(x, xp.arange(width) - middle_column)
    sources = [bare(middle_column + across * cos - down * sin), bare(middle_row + across * sin + down * cos)]
    grid = xp.broadcast_to(xp.stack(sources, axis=-1), (len(x), height, width, 2))
    y, pullback = sample(interpolation, x, grid, mode, "zeros", None, normalized=False)
    return y, lambda dy: pullback(dy)[:1]
