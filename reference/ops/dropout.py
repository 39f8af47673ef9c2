"""Dropout and noise. Each is the identity unless it is training."""

from __future__ import annotations

import math

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.chance import drawn
from layerdiff.reference.definition import Result, op, require

from .activation import SELU_ALPHA, SELU_SCALE

SELU_FLOOR = -SELU_ALPHA * SELU_SCALE


def mask_shape(shape: tuple[int, ...], by_channel: bool) -> tuple[int, ...]:
    require(not by_channel or len(shape) >= 2, f"x must have a batch and a channel axis, but has shape {shape}")
    return shape[:2] + (1,) * (len(shape) - 2) if by_channel else shape


def _identity(x: Array) -> Result:
    return x, lambda dy: (dy,)


def _drop(x: Array, p: float, training: bool, seed: int, noise: Array | None, by_channel: bool, alpha: bool) -> Result:
    require(0 <= p <= 1, f"p must be from 0 to 1, not {p}")
    shape = mask_shape(x.shape, by_channel)
    if not training or p == 0:
        return _identity(x)
    xp = namespace(x)
    kept = (drawn(noise, seed, x, shape, lambda random: random.random(shape) >= p) != 0) & (p < 1)
    one = xp.ones_like(x, shape=())  # so that the constants have the precision of x
    if alpha:
        scale = 1 / xp.sqrt((one - p) * (1 + p * one * SELU_FLOOR**2)) if p < 1 else 0 * one
        y = scale * xp.where(kept, x, SELU_FLOOR) - scale * p * SELU_FLOOR
    else:
        scale = 1 / (one - p)
        y = xp.where(kept, scale * x, 0)
    return y, lambda dy: (xp.where(kept, scale * dy, 0),)


@op
def dropout(x: Array, p: float = 0.5, training: bool = True, seed: int = 0, *, noise: Array | None = None) -> Result:
    """Each element is 0 with probability p, and else x / (1 - p). The noise is 1 where it is kept."""
    return _drop(x, p, training, seed, noise, by_channel=False, alpha=False)


@op
def channel_dropout(
    x: Array, p: float = 0.5, training: bool = True, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """`dropout` of whole channels of x, (N, C, ...). The noise is (N, C, 1, ...)."""
    return _drop(x, p, training, seed, noise, by_channel=True, alpha=False)


@op
def alpha_dropout(
    x: Array, p: float = 0.5, training: bool = False, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """Each element becomes selu's floor f with probability p. Then a(x - pf) restores mean 0 and variance 1.

    a = 1 / √((1 - p)(1 + pf²)). The noise is 1 where an element is kept.
    """
    return _drop(x, p, training, seed, noise, by_channel=False, alpha=True)


@op
def feature_alpha_dropout(
    x: Array, p: float = 0.5, training: bool = False, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """`alpha_dropout` of whole channels of x, (N, C, ...). The noise is (N, C, 1, ...)."""
    return _drop(x, p, training, seed, noise, by_channel=True, alpha=True)


@op
def gaussian_dropout(
    x: Array, p: float = 0.5, training: bool = True, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """x times normal noise of mean 1 and variance p / (1 - p), which are those of dropout's factor."""
    require(0 <= p < 1, f"p must be at least 0 and below 1, not {p}")
    if not training:
        return _identity(x)
    factor = drawn(noise, seed, x, x.shape, lambda random: random.normal(1, math.sqrt(p / (1 - p)), x.shape))
    return x * factor, lambda dy: (dy * factor,)


@op
def gaussian_noise(
    x: Array, std: float = 1.0, training: bool = True, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """x plus normal noise of mean 0 and standard deviation std."""
    require(std >= 0, f"std must not be negative, but is {std}")
    if not training:
        return _identity(x)
    return _identity(x + drawn(noise, seed, x, x.shape, lambda random: random.normal(0, std, x.shape)))
