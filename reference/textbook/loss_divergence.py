"""Kullback-Leibler divergences as automatic differentiation has them."""

from __future__ import annotations

from typing import Any

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops.loss_clipping import clipped
from layerdiff.reference.ops.loss_divergence import divergence, generalized_kl_divergence, kl_divergence

from .loss import with_rounded_eps


def _through_the_logarithm(formula: Function) -> Function:
    """The slope of t log t is log t + t / t, in which the cotangent meets t first, and so may underflow."""

    def algorithm(target: Array, reduction: str, dim: int | None, **others: Any) -> Result:
        y, back = formula(target=target, reduction=reduction, dim=dim, **others)
        _, terms_back = divergence(target, target, 1, reduction, dim)

        def pullback(dy: Array) -> tuple[Array, Array]:
            (dx, dtarget), (dlog, dterms) = back(dy), terms_back(dy)
            return dx, dtarget + namespace(target).where(target > 0, dlog / target - dterms, 0)

        return y, pullback

    return algorithm


@standard(kl_divergence)
@with_rounded_eps
@broadcasting("x", "target")
def kl_divergence_of_a_ratio(
    x: Array, target: Array, reduction: str, dim: int | None, log_input: bool, eps: float
) -> Result:
    """t log(t / p), where the prediction is a probability."""
    if log_input:
        return kl_divergence(x, target, reduction, dim, log_input, eps)
    (p, p_inside), (t, t_inside) = (clipped(part, eps, 1) if eps else (part, 1) for part in (x, target))
    ratio = t / p
    log_ratio = namespace(x).log(ratio)
    y, terms_back = divergence(t * log_ratio, t, log_ratio, reduction, dim)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dlog, dt = terms_back(dy)
        dratio = dlog / ratio
        return -p_inside * dratio * ratio / p, t_inside * (dt + dratio / p)

    return y, pullback


standard(kl_divergence)(broadcasting("x", "target")(with_rounded_eps(_through_the_logarithm(kl_divergence))))
standard(generalized_kl_divergence)(_through_the_logarithm(generalized_kl_divergence))
