"""Means and variances, and standardising by them. Variances are taken in two passes, about the mean."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, broadcast, namespace, unbroadcast
from layerdiff.reference.axes import Dims, axes_of
from layerdiff.reference.definition import Result, op, require

from .normalization import mean_over


def _require_broadcasts(name: str, tensor: Array | None, x: Array) -> None:
    if tensor is not None:
        fits = broadcast(tensor.shape, x.shape) == x.shape
        require(fits, f"{name} has shape {tensor.shape}, which does not broadcast to {x.shape}")


@op
def moments(x: Array, dim: Dims = None, correction: int = 0, keepdim: bool = False) -> Result:
    """(mean, variance) over dim; by default over all axes. The variance is Σ(x - mean)² / (n - correction)."""
    axes = axes_of(x, dim)
    count = math.prod(x.shape[axis] for axis in axes)
    divisor = max(count - correction, 0)
    mean = mean_over(x, axes)
    centered = x - mean
    variance = (centered * centered).sum(axis=axes, keepdims=True) / divisor

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array]:
        dmean, dvariance = (dy.reshape(mean.shape) for dy in cotangents)
        return (dmean / count + 2 * dvariance * centered / divisor,)

    return (mean, variance) if keepdim else (mean.squeeze(axes), variance.squeeze(axes)), pullback


@op
def weighted_moments(x: Array, weight: Array, dim: Dims = None, keepdim: bool = False) -> Result:
    """(mean, variance) = (Σwx / Σw, Σw(x - mean)² / Σw) over dim, for weights that broadcast to x."""
    _require_broadcasts("weight", weight, x)
    axes = axes_of(x, dim)
    total = namespace(x).broadcast_to(weight, x.shape).sum(axis=axes, keepdims=True)
    mean = (weight * x).sum(axis=axes, keepdims=True) / total
    centered = x - mean
    variance = (weight * centered * centered).sum(axis=axes, keepdims=True) / total

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array, Array]:
        dmean, dvariance = (dy.reshape(mean.shape) / total for dy in cotangents)
        dweight = dmean * centered + dvariance * (centered * centered - variance)
        return weight * (dmean + 2 * dvariance * centered), unbroadcast(dweight, weight.shape)

    return (mean, variance) if keepdim else (mean.squeeze(axes), variance.squeeze(axes)), pullback


@op
def standardize(
    x: Array,
    dim: Dims = -1,
    eps: float = 1e-5,
    mean: Array | None = None,
    variance: Array | None = None,
    mask: Array | None = None,
) -> Result:
    """(x - mean) / √(variance + eps). A statistic that is not given is that of x over dim, where the mask is true."""
    for name, tensor in {"mean": mean, "variance": variance, "mask": mask}.items():
        _require_broadcasts(name, tensor, x)
    require(mask is None or mask.dtype == bool, "mask must be boolean")
    xp = namespace(x)
    kept = xp.broadcast_to(xp.asarray(True) if mask is None else mask, x.shape)
    own, own_back = weighted_moments(xp.where(kept, x, 0), kept, dim, keepdim=True)
    center = own[0] if mean is None else mean
    spread = xp.sqrt((own[1] if variance is None else variance) + eps)
    y = (x - center) / spread

    def pullback(dy: Array) -> tuple[Array | None, ...]:
        dx = dy / spread
        dmean, dvariance = unbroadcast(-dx, center.shape), unbroadcast(-dx * y / (2 * spread), spread.shape)
        if mean is None or variance is None:
            through, _ = own_back((dmean if mean is None else None, dvariance if variance is None else None))
            dx = dx + xp.where(kept, through, 0)
        return dx, dmean, dvariance, None

    return y, pullback
