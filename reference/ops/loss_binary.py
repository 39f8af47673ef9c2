"""Cross-entropies in which every element is a choice between two classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from layerdiff.reference.arrays import Array, broadcast, namespace, unbroadcast
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.reduction import reduce

from .activation import logistic
from .loss import smoothed
from .loss_clipping import clipped, times

LOG_FLOOR = -100.0


class Terms(NamedTuple):
    """Each element's loss, and its slopes."""

    losses: Array
    by_x: Array
    by_target: Array
    by_pos_weight: Array = 0


Entropy: TypeAlias = Callable[..., Terms]


def surprise_of(x: Array) -> Array:
    """-log σ(x), which is softplus(-x)."""
    xp = namespace(x)
    return xp.maximum(-x, 0) + xp.log1p(xp.exp(-xp.abs(x)))


def entropy_of_logits(x: Array, target: Array, pos_weight: Array = 1) -> Terms:
    (p, q), if_one, if_zero = logistic(x), surprise_of(x), surprise_of(-x)
    ones, zeros = pos_weight * target, 1 - target
    return Terms(ones * if_one + zeros * if_zero, zeros * p - ones * q, pos_weight * if_one - if_zero, target * if_one)


def entropy_of_probabilities(x: Array, target: Array, eps: float, *, log1p: bool = True) -> Terms:
    xp = namespace(x)
    p, inside = clipped(x, eps, 1 - eps)
    logs = xp.log(p), xp.log1p(-p) if log1p else xp.log(1 - p)
    if_one, if_zero = (-xp.maximum(log, LOG_FLOOR) for log in logs)
    slope = xp.where(logs[1] > LOG_FLOOR, (1 - target) / (1 - p), 0) - xp.where(logs[0] > LOG_FLOOR, target / p, 0)
    return Terms(target * if_one + (1 - target) * if_zero, inside * slope, if_one - if_zero)


def binary_loss(
    entropy: Entropy,
    x: Array,
    target: Array,
    weight: Array | None,
    reduction: str,
    pos_weight: Array | None = None,
    label_smoothing: float = 0.0,
    **options: object,
) -> Result:
    """Smooth the target, then weigh and reduce the terms that `entropy` gives. The pullback is of all four tensors."""
    require_shape("target", target, x.shape)
    for name, tensor in (("weight", weight), ("pos_weight", pos_weight)):
        fits = tensor is None or broadcast(tensor.shape, x.shape) == x.shape
        require(fits, f"{name} must broadcast to the shape of x, which is {x.shape}")
    extra = () if pos_weight is None else (pos_weight,)
    terms = entropy(x, smoothed(target, label_smoothing, 2), *extra, **options)
    y, reduce_back = reduce(terms.losses if weight is None else weight * terms.losses, reduction, x.size)

    def pullback(dy: Array) -> tuple[Array, Array, Array, Array]:
        dweighted, _ = reduce_back(dy)
        dlosses = dweighted if weight is None else dweighted * weight
        dweight = None if weight is None else unbroadcast(dweighted * terms.losses, weight.shape)
        dpos_weight = None if pos_weight is None else unbroadcast(dlosses * terms.by_pos_weight, pos_weight.shape)
        return dlosses * terms.by_x, dlosses * terms.by_target * (1 - label_smoothing), dweight, dpos_weight

    return y, pullback


def first(count: int, result: Result) -> Result:
    """The result of an op that has only the first `count` of a formula's tensors."""
    y, pullback = result
    return y, lambda dy: pullback(dy)[:count]


@op
def binary_cross_entropy(
    x: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    eps: float = 0.0,
) -> Result:
    """-t log p - (1 - t) log(1 - p), for p = x clipped to [eps, 1 - eps]. A logarithm is at least -100, and flat there.

    Smoothing moves that share of the target to ½. The weight broadcasts, and the mean is over the elements.
    """
    return first(3, binary_loss(entropy_of_probabilities, x, target, weight, reduction, None, label_smoothing, eps=eps))


@op
def binary_cross_entropy_with_logits(
    x: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    pos_weight: Array | None = None,
    label_smoothing: float = 0.0,
) -> Result:
    """-pos_weight · t log σ(x) - (1 - t) log σ(-x). Smoothing moves that share of the target to ½.

    Both weights broadcast, and the mean is over the elements.
    """
    return binary_loss(entropy_of_logits, x, target, weight, reduction, pos_weight, label_smoothing)


@op
def weighted_binary_cross_entropy(
    x: Array, target: Array, weight: Array | None = None, reduction: str = "mean", pos_weight: Array | None = None
) -> Result:
    """`binary_cross_entropy_with_logits` as it is used with a pos_weight, for which frameworks have another formula."""
    return binary_loss(entropy_of_logits, x, target, weight, reduction, pos_weight)


def focal_terms(
    x: Array, target: Array, alpha: float | None, gamma: float, from_logits: bool, eps: float, *, careful: bool = True
) -> Terms:
    """If not careful, the chance of a miss is found by subtracting that of a hit from 1."""
    require(gamma >= 0, f"gamma must not be negative, but is {gamma}")
    require(not (eps and from_logits), "eps clips probabilities, and so needs from_logits=False")
    xp = namespace(x)
    entropy = entropy_of_logits(x, target) if from_logits else entropy_of_probabilities(x, target, eps, log1p=careful)
    p, q = logistic(x) if from_logits else (x, 1 - x)
    q = q if careful else 1 - p
    miss = xp.maximum(target * q + (1 - target) * p if careful else 1 - (target * p + (1 - target) * q), 0)
    focus = miss**gamma
    by_miss = times(gamma * entropy.losses, miss ** (gamma - 1))
    losses = focus * entropy.losses
    by_x = focus * entropy.by_x + by_miss * (1 - 2 * target) * (p * q if from_logits else 1)
    by_target = focus * entropy.by_target + by_miss * (q - p)
    if alpha is None:
        return Terms(losses, by_x, by_target)
    balance = alpha * target + (1 - alpha) * (1 - target)
    return Terms(balance * losses, balance * by_x, balance * by_target + (2 * alpha - 1) * losses)


@op
def binary_focal_loss(
    x: Array,
    target: Array,
    alpha: float | None = None,
    gamma: float = 2.0,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    from_logits: bool = True,
    eps: float = 0.0,
) -> Result:
    """mᵞ times the binary cross-entropy, where m = t(1 - p) + (1 - t)p is the chance of a miss, and p is σ(x) or x.

    If α is given, class 1 weighs α and class 0 weighs 1 - α. Only the cross-entropy sees p clipped by eps.
    """
    options = {"alpha": alpha, "gamma": gamma, "from_logits": from_logits, "eps": eps}
    return first(2, binary_loss(focal_terms, x, target, None, reduction, None, label_smoothing, **options))
