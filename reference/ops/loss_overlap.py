"""Losses of the overlap between a predicted and a true segmentation, of shape (N, C, ...)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .activation import sigmoid
from .softmax import softmax

Axes: TypeAlias = tuple[int, ...]
# From probabilities, labels and the axes to sum over, to losses in which those axes have size 1.
Measure: TypeAlias = Callable[[Array, Array, Axes], Result]


def _missed(p: Array, t: Array, axes: Axes, errors: tuple[Array, Array, Array], smooth: float, eps: float) -> Result:
    """1 - (Σpt + smooth) / (Σpt + Σe + smooth + eps), in a form that does not cancel. errors is e, ∂e/∂p and ∂e/∂t."""
    error, by_p, by_t = errors
    hit = (p * t).sum(axis=axes, keepdims=True) + smooth
    miss = error.sum(axis=axes, keepdims=True) + eps
    total = hit + miss
    losses = miss / total

    def pullback(dlosses: Array) -> tuple[Array, Array]:
        dhit, dmiss = -dlosses * losses / total, dlosses * (hit / total) / total
        return dhit * t + dmiss * by_p, dhit * p + dmiss * by_t

    return losses, pullback


def _tversky(p: Array, t: Array, axes: Axes, alpha: float, beta: float, smooth: float, eps: float) -> Result:
    errors = alpha * p * (1 - t) + beta * (1 - p) * t, alpha * (1 - t) - beta * t, beta * (1 - p) - alpha * p
    return _missed(p, t, axes, errors, smooth, eps)


def _dice(p: Array, t: Array, axes: Axes, smooth: float, eps: float, squared: bool) -> Result:
    if squared:
        return _missed(p, t, axes, (0.5 * (p - t) * (p - t), p - t, t - p), smooth / 2, eps / 2)
    return _tversky(p, t, axes, 0.5, 0.5, smooth / 2, eps / 2)


def _probabilities(x: Array) -> Result:
    return softmax(x, dim=1) if x.shape[1] > 1 else sigmoid(x)


def overlap(
    measure: Measure,
    normalize: Function,
    x: Array,
    target: Array,
    weight: Array | None,
    dim: int | Axes | None,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Result:
    """What surrounds a measure of overlap. `normalize` turns logits into probabilities."""
    xp = namespace(x)
    require(x.ndim >= 2, f"x must have shape (N, C, ...), not {x.shape}")
    require_shape("target", target, x.shape)
    given = range(2, x.ndim) if dim is None else (dim,) if isinstance(dim, int) else dim
    require(all(-x.ndim <= axis < x.ndim for axis in given), f"dim {dim} is out of range for rank {x.ndim}")
    axes = tuple(sorted({axis % x.ndim for axis in given}))
    per_class = weight is not None or ignore_background
    require(not (per_class and 1 in axes), "weight and ignore_background need a dim that leaves out the classes")
    require_shape("weight", weight, x.shape[1:2])

    p, normalize_back = normalize(x) if from_logits else (x, lambda dp: (dp,))
    losses, measure_back = measure(p, target, axes)
    scale = 1 if weight is None else weight.reshape(-1, *[1] * (x.ndim - 2))
    counted = (slice(None), slice(1, None)) if ignore_background and x.shape[1] > 1 else ...
    kept = (scale * losses)[counted]
    y, reduce_back = reduce(kept.squeeze(axes), reduction, kept.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dkept, _ = reduce_back(dy)
        dscaled = xp.zeros_like(dkept, shape=losses.shape)
        dscaled[counted] = dkept.reshape(kept.shape) if reduction == "none" else dkept
        dp, dtarget = measure_back(dscaled * scale)
        dweight = None if weight is None else (dscaled * losses).sum(axis=(0, *range(2, x.ndim)))
        return normalize_back(dp)[0], dtarget, dweight

    return y, pullback


@op
def dice_loss(
    x: Array,
    target: Array,
    weight: Array | None = None,
    dim: int | Axes | None = None,
    smooth: float = 0.0,
    eps: float = 1e-7,
    squared: bool = False,
    from_logits: bool = False,
    ignore_background: bool = False,
    reduction: str = "mean",
) -> Result:
    """1 - (2Σpt + smooth) / (Σp + Σt + smooth + eps), or with Σp² + Σt² below if squared. The sums run over dim.

    p is x, or with from_logits its softmax over the classes, or its sigmoid if there is one class. A dim of None is the
    axes after N and C. While each class has a loss of its own, weight scales those, and ignore_background drops the
    first of several. The mean divides by the number of losses.
    """
    measure = functools.partial(_dice, smooth=smooth, eps=eps, squared=squared)
    return overlap(measure, _probabilities, x, target, weight, dim, from_logits, ignore_background, reduction)


@op
def tversky_loss(
    x: Array,
    target: Array,
    weight: Array | None = None,
    alpha: float = 0.5,
    beta: float = 0.5,
    dim: int | Axes | None = None,
    smooth: float = 0.0,
    eps: float = 1e-7,
    from_logits: bool = False,
    ignore_background: bool = False,
    reduction: str = "mean",
) -> Result:
    """1 - (Σpt + smooth) / (Σpt + αΣp(1 - t) + βΣ(1 - p)t + smooth + eps). The sums run over dim.

    α weighs the false positives and β the false negatives. The other arguments are as in `dice_loss`.
    """
    measure = functools.partial(_tversky, alpha=alpha, beta=beta, smooth=smooth, eps=eps)
    return overlap(measure, _probabilities, x, target, weight, dim, from_logits, ignore_background, reduction)


def balanced(
    dice: Function,
    x: Array,
    target: Array,
    smooth: float,
    eps: float,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Result:
    """`generalized_dice_loss`, with `dice` as its `dice_loss`."""
    require(x.ndim >= 2, f"x must have shape (N, C, ...), not {x.shape}")
    require_shape("target", target, x.shape)
    classes, space = x.shape[1], tuple(range(2, x.ndim))
    volume = target.sum(axis=(0, *space))
    rarity = 1 / (volume * volume + eps)
    share = rarity / rarity.sum()
    y, dice_back = dice(x, target, classes * share, space, smooth, 0, False, from_logits, ignore_background, reduction)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dx, dtarget, dweight = dice_back(dy)
        dvolume = -2 * volume * rarity * classes * share * (dweight - (share * dweight).sum())
        return dx, dtarget + dvolume.reshape(classes, *[1] * len(space))

    return y, pullback


@op
def generalized_dice_loss(
    x: Array,
    target: Array,
    smooth: float = 1.0,
    eps: float = 1e-7,
    from_logits: bool = False,
    ignore_background: bool = False,
    reduction: str = "mean",
) -> Result:
    """`dice_loss` for each sample and class, weighted by 1 / (v² + eps), where v is the class's Σt over the batch.

    The weights are scaled to a mean of 1, the background's included. They multiply the losses, as in optax, where Sudre
    et al. put them inside the two sums of a single ratio.
    """
    return balanced(dice_loss, x, target, smooth, eps, from_logits, ignore_background, reduction)
