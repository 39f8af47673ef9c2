"""Normalisation layers. Variances are taken in two passes, about the mean."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from layerdiff.reference.arrays import Added, Array, namespace, unbroadcast
from layerdiff.reference.axes import Dims, axes_of
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.hiding import stretched_mask

Average: TypeAlias = Callable[[Array], Array]


def mean_over(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axis=axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes)


def averages(x: Array, axes: tuple[int, ...], mask: Array | None) -> tuple[Average, Average]:
    """The mean over these axes of the elements that the mask keeps; and its transpose, which a pullback needs.

    Every element is normalised, so every cotangent counts. But only the kept elements have made the statistics.
    """
    if mask is None:
        return (functools.partial(mean_over, axes=axes),) * 2
    xp, kept = namespace(x), stretched_mask("mask", mask, x.shape)
    count = kept.sum(axis=axes, keepdims=True)
    return (
        lambda terms: xp.where(kept, terms, 0).sum(axis=axes, keepdims=True) / count,
        lambda terms: xp.where(kept, terms.sum(axis=axes, keepdims=True) / count, 0),
    )


def normalize_over(x: Array, axes: tuple[int, ...], eps: float, center: bool, mask: Array | None = None) -> Result:
    """x̂ = c / √(mean(c²) + eps), where c is x or x less its mean. Also gives that mean and mean(c²)."""
    average, back = averages(x, axes, mask)
    mean = average(x) if center else None
    centered = x - mean if center else x
    variance = average(centered * centered)
    spread = namespace(x).sqrt(variance + eps)
    unit = centered / spread

    def pullback(dy: Array) -> tuple[Array]:
        along = unit * back(dy * unit)
        return (((dy - back(dy) if center else dy) - along) / spread,)

    return (unit, mean, variance), pullback


def affine(x: Array, weight: Array | None, bias: Array | None, shape: tuple[int, ...]) -> Result:
    """x · weight + bias, with both reshaped to `shape`."""
    y = x if weight is None else x * weight.reshape(shape)

    def pullback(dy: Array) -> tuple[Array, Array | None, Array | None]:
        return (
            dy if weight is None else dy * weight.reshape(shape),
            None if weight is None else unbroadcast(dy * x, shape).reshape(weight.shape),
            None if bias is None else unbroadcast(dy, shape).reshape(bias.shape),
        )

    return y if bias is None else y + bias.reshape(shape), pullback


def trailing_norm(
    normalize: Function,
    x: Array,
    normalized_shape: int | Sequence[int] | None,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    axes: Dims = None,
    mask: Array | None = None,
    center: bool = True,
) -> Result:
    """Layer norm or, without centring, RMS norm."""
    if axes is None:
        given = x.shape[-1:] if normalized_shape is None else normalized_shape
        shape = stretched = tuple(given) if isinstance(given, Sequence) else (given,)
        require(shape and x.shape[-len(shape) :] == shape, f"x has shape {x.shape}, which does not end in {shape}")
        over = tuple(range(-len(shape), 0))
    else:
        over = axes_of(x, axes)
        require(over and normalized_shape is None, "give either normalized_shape or some axes")
        shape = tuple(x.shape[axis] for axis in over)
        stretched = tuple(size if axis in over else 1 for axis, size in enumerate(x.shape))
    require_shape("weight", weight, shape)
    require_shape("bias", bias, shape)
    (unit, _, _), normalize_back = normalize(x, over, eps, center, mask)
    y, affine_back = affine(unit, weight, bias, stretched)

    def pullback(dy: Array) -> tuple[Array, ...]:
        dunit, dweight, dbias = affine_back(dy)
        return (*normalize_back(dunit), dweight, dbias)

    return y, pullback


@op
def layer_norm(
    x: Array,
    normalized_shape: int | Sequence[int] | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    axes: Dims = None,
    mask: Added | None = None,
) -> Result:
    """(x - mean) / √(variance + eps) · weight + bias, over the trailing axes or any `axes`; by default the last.

    The statistics are those of the elements that the mask keeps, and all elements are normalised by them.
    """
    return trailing_norm(normalize_over, x, normalized_shape, weight, bias, eps, axes, mask)


@op
def rms_norm(
    x: Array,
    normalized_shape: int | Sequence[int] | None = None,
    weight: Array | None = None,
    eps: float = 1e-6,
    axes: Dims = None,
    mask: Added | None = None,
) -> Result:
    """x / √(mean(x²) + eps) · weight, over the trailing axes or any `axes`. The mask is as in `layer_norm`."""
    y, pullback = trailing_norm(normalize_over, x, normalized_shape, weight, None, eps, axes, mask, center=False)
    return y, lambda dy: pullback(dy)[:2]


@op
def batch_norm(
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    unbiased: bool = True,
    mask: Added | None = None,
) -> Result:
    """Normalise each channel of x, (N, C, ...), and give (y, new running mean, new running variance).

    Training uses the batch's statistics and moves the running ones towards them by `momentum`; the running variance
    takes the n - 1 estimate if `unbiased`. Without running statistics, training gives the batch's own. They are
    those of the elements that the mask keeps.
    """
    return channel_norm(normalize_over, **locals())


def channel_norm(
    normalize: Function,
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    unbiased: bool,
    mask: Array | None = None,
) -> Result:
    """Batch norm, with `normalize` for the batch's statistics."""
    require(x.ndim >= 2, f"x must have a batch and a channel axis, but has shape {x.shape}")
    per_channel = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    for name, tensor in per_channel.items():
        require_shape(name, tensor, x.shape[1:2])
    tracked = running_mean is not None and running_var is not None
    require(tracked or training, "evaluation needs running_mean and running_var")
    require(tracked or running_mean is running_var, "give both running_mean and running_var, or neither")
    shape = (x.shape[1],) + (1,) * (x.ndim - 2)
    if not training:
        state, state_back = _running_statistics(x, running_mean, running_var, shape, eps)
    elif tracked:
        state, state_back = _batch_statistics(normalize, x, running_mean, running_var, momentum, eps, unbiased, mask)
    else:
        state, state_back = _batch_statistics(normalize, x, 0, 0, 1, eps, unbiased, mask)
    y, affine_back = affine(state[0], weight, bias, shape)

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        dunit, dweight, dbias = affine_back(cotangents[0])
        return (*state_back((dunit, *cotangents[1:])), dweight, dbias)

    return (y, *state[1:]), pullback


def _running_statistics(x: Array, mean: Array, variance: Array, shape: tuple[int, ...], eps: float) -> Result:
    spread = namespace(x).sqrt(variance + eps).reshape(shape)
    unit = (x - mean.reshape(shape)) / spread

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        dunit, dmean, dvariance = cotangents
        dx = dunit / spread
        through_spread = unbroadcast(dx * unit / (2 * spread), shape)
        return dx, dmean - unbroadcast(dx, shape).reshape(mean.shape), dvariance - through_spread.reshape(mean.shape)

    return (unit, mean, variance), pullback


def _batch_statistics(
    normalize: Function,
    x: Array,
    old_mean: Array,
    old_var: Array,
    momentum: float,
    eps: float,
    unbiased: bool,
    mask: Array | None,
) -> Result:
    axes = (0, *range(2, x.ndim))
    count = math.prod(x.shape[axis] for axis in axes)
    require(count != 1, "training needs more than one value per channel")
    kept = None if mask is None else stretched_mask("mask", mask, x.shape)
    count = count if kept is None else kept.sum(axis=axes, keepdims=True)
    divisor = count - (count != 1) * unbiased  # a mask may keep a single element
    (unit, mean, variance), normalize_back = normalize(x, axes, eps, center=True, mask=mask)
    new_mean = (1 - momentum) * old_mean + momentum * mean.reshape(x.shape[1])
    new_var = (1 - momentum) * old_var + momentum * (variance * count / divisor).reshape(x.shape[1])

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        dunit, dmean, dvar = cotangents
        (dx,) = normalize_back(dunit)
        more = momentum * (dmean.reshape(mean.shape) / count + 2 * dvar.reshape(mean.shape) * (x - mean) / divisor)
        dx = dx + (more if kept is None else namespace(x).where(kept, more, 0))
        return dx, (1 - momentum) * dmean, (1 - momentum) * dvar

    return (unit, new_mean, new_var), pullback
