"""The arithmetic of resizing, for bindings that must say our size and coordinates in another framework's terms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .windows import Size, sizes

Factor = float | tuple[float, ...]


def factors(scale_factor: Factor, rank: int) -> tuple[float, ...]:
    """A factor for each spatial axis."""
    return scale_factor if isinstance(scale_factor, tuple) else (scale_factor,) * rank


def new_size(shape: Sequence[int], size: Size | None, scale_factor: Factor | None) -> tuple[int, ...]:
    """The spatial size of the result, for an input of shape (N, C, *spatial)."""
    if scale_factor is None:
        return sizes(size or (), len(shape) - 2)
    return tuple(int(n * factor) for n, factor in zip(shape[2:], factors(scale_factor, len(shape) - 2), strict=True))


def placement(
    shape: Sequence[int],
    scale_factor: Factor | None,
    recompute_scale_factor: bool | None,
    align_corners: bool | None,
    coordinates: str = "half_pixel",
) -> str:
    """Where the outputs lie, with one name for options that agree.

    "corners", "half_pixel" and "asymmetric" follow from the two sizes alone. Where the factor itself sets the step, the
    name is "scaled " and the coordinates.
    """
    if align_corners:
        return "corners"
    if scale_factor is not None and not recompute_scale_factor:
        lengths = [n * factor for n, factor in zip(shape[2:], factors(scale_factor, len(shape) - 2), strict=True)]
        if any(length != math.floor(length) for length in lengths):
            return f"scaled {coordinates}"
    return coordinates.removesuffix("_symmetric")


def cubic_kernel(antialias: bool, cubic_coefficient: float | None, edges: str | None) -> str | None:
    """The library whose cubic the options give: "Pillow", "OpenCV" or neither."""
    usual = (-0.5, "renormalize") if antialias else (-0.75, "replicate")
    kernel = (usual[0] if cubic_coefficient is None else cubic_coefficient, edges or usual[1])
    if kernel == (-0.5, "renormalize"):
        return "Pillow"
    return "OpenCV" if kernel == usual else None


def whole_factors(shape: Sequence[int], size: Size | None, scale_factor: Factor | None) -> tuple[int, ...] | None:
    """How many times each axis grows, if that is a whole number for all."""
    if scale_factor is None:
        scale_factor = tuple(m / n for n, m in zip(shape[2:], new_size(shape, size, None), strict=True))
    ratios = factors(scale_factor, len(shape) - 2)
    return None if any(ratio % 1 for ratio in ratios) else tuple(map(int, ratios))


def index_mode(padding_mode: str, align_corners: bool | None) -> str:
    """The name that `map_coordinates` has for a padding mode."""
    names = {"zeros": "constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    return names[padding_mode]
