"""Algorithms that trade digits for speed. Unlike a standard one, each excuses only an api that documents it."""

from __future__ import annotations

from functools import partial

from layerdiff.reference.ops.normalization import averages, channel_norm, trailing_norm
from layerdiff.reference.ops.normalization_groups import each_example, grouped_norm
from layerdiff.reference.ops.normalization_moments import standardize

from .arrays import Array, namespace
from .axes import Dims, axes_of
from .definition import Function, Result


def normalize_in_one_pass(
    x: Array, axes: tuple[int, ...], eps: float, center: bool, mask: Array | None = None
) -> Result:
    """The variance is max(mean(x²) - mean(x)², 0), and is differentiated as that."""
    xp, (average, back) = namespace(x), averages(x, axes, mask)
    mean = average(x)
    difference = average(x * x) - mean * mean
    variance = xp.maximum(difference, 0)
    inverse = 1 / xp.sqrt(variance + eps)

    def pullback(dy: Array) -> tuple[Array]:
        slope = xp.where(difference > 0, -back(dy * (x - mean)) * inverse**3, 0)
        return (dy * inverse + slope * x - (slope * mean + back(dy) * inverse),)

    return ((x - mean) * inverse, mean, variance), pullback


def standardize_in_one_pass(
    x: Array, dim: Dims, eps: float, mean: Array | None, variance: Array | None, mask: Array | None
) -> Result:
    if variance is not None:
        return standardize(x, dim, eps, mean, variance, mask)
    xp, axes = namespace(x), axes_of(x, dim)
    kept = xp.broadcast_to(xp.asarray(True) if mask is None else mask, x.shape)
    count, own = kept.sum(axis=axes, keepdims=True), xp.where(kept, x, 0)
    center = own.sum(axis=axes, keepdims=True) / count
    difference = (own * own).sum(axis=axes, keepdims=True) / count - center * center
    y, given_back = standardize(x, dim, eps, mean, xp.maximum(difference, 0), mask)

    def pullback(dy: Array) -> tuple[Array | None, ...]:
        dx, dmean, dvariance, _ = given_back(dy)
        slope = xp.where(difference > 0, 2 * dvariance / count, 0)
        return dx + xp.where(kept, slope * own - slope * center, 0), dmean, None, None

    return y, pullback


_batch_norm = partial(channel_norm, normalize_in_one_pass)
ONE_PASS_VARIANCE: dict[str, Function] = {
    "batch_norm": _batch_norm,
    "group_norm": partial(grouped_norm, normalize_in_one_pass),
    "instance_norm": partial(each_example, _batch_norm),
    "layer_norm": partial(trailing_norm, normalize_in_one_pass),
    "standardize": standardize_in_one_pass,
}
