"""Normalisation of each example of (N, C, ...) by itself, over some of its channels."""

from __future__ import annotations

import math
from typing import Any

from layerdiff.reference.arrays import Added, Array, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.hiding import stretched_mask

from .normalization import affine, batch_norm, mean_over, normalize_over


def require_channels(x: Array, **per_channel: Array | None) -> None:
    require(x.ndim >= 2, f"x must have a batch and a channel axis, but has shape {x.shape}")
    for name, tensor in per_channel.items():
        require_shape(name, tensor, x.shape[1:2])


@op
def group_norm(
    x: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    interleaved: bool = False,
    mask: Added | None = None,
) -> Result:
    """(x - mean) / √(variance + eps) · weight + bias, over each group of channels and all positions.

    A group is a run of neighbouring channels or, if `interleaved`, takes every `num_groups`-th channel. Its
    statistics are those of the elements that the mask keeps.
    """
    return grouped_norm(normalize_over, x, num_groups, weight, bias, eps, interleaved, mask)


def in_groups(x: Array, num_groups: int, interleaved: bool) -> tuple[Array, tuple[int, int]]:
    """x with its channel axis split in two and its positions joined, and the axes that one group spans."""
    channels = x.shape[1]
    require(num_groups > 0 and channels % num_groups == 0, f"{channels} channels do not make {num_groups} equal groups")
    split = (channels // num_groups, num_groups) if interleaved else (num_groups, channels // num_groups)
    return x.reshape(len(x), *split, math.prod(x.shape[2:])), (1, 3) if interleaved else (2, 3)


def mask_in_groups(mask: Array | None, x: Array, groups: Array) -> Array | None:
    return None if mask is None else stretched_mask("mask", mask, x.shape).reshape(groups.shape)


def grouped_norm(
    normalize: Function,
    x: Array,
    num_groups: int,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    interleaved: bool,
    mask: Array | None = None,
) -> Result:
    """Group norm, with `normalize` for each group's statistics."""
    require_channels(x, weight=weight, bias=bias)
    groups, axes = in_groups(x, num_groups, interleaved)
    (unit, _, _), normalize_back = normalize(groups, axes, eps, True, mask_in_groups(mask, x, groups))
    y, affine_back = affine(unit, weight, bias, (*groups.shape[1:3], 1))

    def pullback(dy: Array) -> tuple[Array, ...]:
        dunit, dweight, dbias = affine_back(dy.reshape(groups.shape))
        return normalize_back(dunit)[0].reshape(x.shape), dweight, dbias

    return y.reshape(x.shape), pullback


@op
def instance_norm(
    x: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    mask: Added | None = None,
) -> Result:
    """Normalise each channel of each example over its positions, and give (y, new running mean, new running variance).

    The running statistics move by `momentum` towards the examples' average mean and n - 1 variance. They normalise x
    unless `use_input_stats`. One that is not given comes back empty. The mask is as in `batch_norm`.
    """
    return each_example(batch_norm, x, running_mean, running_var, weight, bias, use_input_stats, momentum, eps, mask)


def each_example(
    norm: Function,
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    mask: Array | None = None,
) -> Result:
    """Instance norm is the batch norm, `norm`, of a single example that has the channels of all."""
    per_channel = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    require_channels(x, **per_channel)
    require(x.ndim >= 3, f"x must have an axis of positions, but has shape {x.shape}")
    options: dict[str, Any] = {"training": use_input_stats, "momentum": momentum, "eps": eps, "unbiased": True}
    if not use_input_stats:
        return norm(x=x, **per_channel, **options)
    xp, (batch, channels) = namespace(x), x.shape[:2]
    blank = xp.zeros_like(x, shape=channels)
    per_channel |= {name: blank for name in ("running_mean", "running_var") if per_channel[name] is None}
    tiled = {name: None if tensor is None else xp.tile(tensor, batch) for name, tensor in per_channel.items()}
    single = x.reshape(1, batch * channels, *x.shape[2:])
    (y, *statistics), norm_back = norm(x=single, mask=mask_in_groups(mask, x, single), **tiled, **options)
    state = [
        new[:0] if old is None else mean_over(new.reshape(batch, channels), (0,))[0]
        for old, new in zip((running_mean, running_var), statistics, strict=True)
    ]

    def pullback(cotangents: tuple[Array, Array, Array]) -> tuple[Array | None, ...]:
        dy, *dstate = cotangents
        dstatistics = [xp.tile(each if each.size else blank, batch) / batch for each in dstate]
        dx, *dtiled = norm_back((dy.reshape(y.shape), *dstatistics))
        return dx.reshape(x.shape), *(None if d is None else d.reshape(batch, channels).sum(axis=0) for d in dtiled)

    return (y.reshape(x.shape), *state), pullback


@op
def local_response_norm(x: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Result:
    """x / (k + α/size · Σx²)^β, summed over a window of `size` channels. An even window reaches further back."""
    require_channels(x)
    require(size >= 1, f"size must be positive, not {size}")
    back, ahead = size // 2, (size - 1) // 2
    base = k + alpha / size * _window_sums(x * x, back, ahead)
    scale = base**-beta
    y = x * scale

    def pullback(dy: Array) -> tuple[Array]:
        # The windows that hold a channel are those of its own window, mirrored.
        return (dy * scale - 2 * alpha * beta / size * x * _window_sums(dy * y / base, ahead, back),)

    return y, pullback


def _window_sums(x: Array, back: int, ahead: int) -> Array:
    xp = namespace(x)
    padded = xp.pad(x, [(0, 0), (back, ahead)] + [(0, 0)] * (x.ndim - 2))
    return xp.stack([padded[:, start : start + x.shape[1]] for start in range(back + ahead + 1)]).sum(axis=0)
