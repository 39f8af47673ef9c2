"""Softmaxes that draw random numbers."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.chance import drawn
from layerdiff.reference.definition import Function, Result, op, require

from .softmax import softmax


def relaxed_sample(
    normalize: Function, x: Array, tau: float, hard: bool, dim: int, seed: int, noise: Array | None = None
) -> Result:
    """gumbel_softmax with `normalize` as its softmax."""
    require(tau > 0, f"tau must be positive, not {tau}")
    xp = namespace(x)
    gumbels = drawn(noise, seed, x, x.shape, lambda random: random.gumbel(size=x.shape))
    y, normalize_back = normalize((x + gumbels) / tau, dim=dim)
    if hard and y.size:
        top = y == y.max(axis=dim, keepdims=True)
        y = xp.where(xp.isnan(y), y, top & (xp.cumsum(top, axis=dim) == 1))
    return y, lambda dy: (normalize_back(dy)[0] / tau,)


@op
def gumbel_softmax(
    x: Array, tau: float = 1.0, hard: bool = False, dim: int = -1, seed: int = 0, *, noise: Array | None = None
) -> Result:
    """softmax((x + g) / τ), for standard Gumbel noise g: its largest element is a sample of softmax(x).

    If hard, the result is that sample as a one-hot vector, and the pullback is still the soft one's.
    """
    return relaxed_sample(softmax, x, tau, hard, dim, seed, noise)
