"""Kullback-Leibler divergences."""

from __future__ import annotations

from layerdiff.reference.arrays import Added, Array, namespace
from layerdiff.reference.axes import require_dim
from layerdiff.reference.broadcasting import broadcasting
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.hiding import hiding
from layerdiff.reference.reduction import reduce

from .loss_clipping import clipped


def divergence(terms: Array, by_x: Array, by_target: Array, reduction: str, dim: int | None) -> Result:
    """Sum the terms along dim, if it is given, and reduce them."""
    known = reduction in ("none", "mean", "batchmean", "sum")
    require(known, f"reduction must be 'none', 'mean', 'batchmean' or 'sum', not {reduction!r}")
    if dim is not None:
        require_dim(terms, dim)
    losses = terms if dim is None else terms.sum(axis=dim)
    if reduction == "batchmean":
        y, reduce_back = reduce(losses, "mean", len(losses) if losses.ndim else 1)
    else:
        y, reduce_back = reduce(losses, reduction, losses.size)

    def pullback(dy: Array) -> tuple[Array, Array]:
        dlosses, _ = reduce_back(dy)
        dterms = namespace(terms).expand_dims(dlosses, dim) if dim is not None and reduction == "none" else dlosses
        return dterms * by_x, dterms * by_target

    return y, pullback


def _relative_entropy(log_p: Array, target: Array) -> tuple[Array, Array]:
    """t log(t / p), with 0 · log 0 = 0; and log(t / p)."""
    xp = namespace(target)
    log_ratio = xp.log(target) - log_p
    return target * xp.where(target == 0, log_p, log_ratio), log_ratio


@op
@hiding(x=0.0, target=1.0)
@broadcasting("x", "target")
def kl_divergence(
    x: Array,
    target: Array,
    reduction: str = "mean",
    dim: int | None = None,
    log_input: bool = True,
    eps: float = 0.0,
    where: Added | None = None,
) -> Result:
    """t(log t - x), for log-probabilities x, or with log x in its place if not `log_input`.

    A target of 0 adds nothing, unless the prediction is 0 too: that has no answer. If eps is set, the tensors that
    hold probabilities are clipped to [eps, 1]. The terms are summed along dim, if it is given, before the reduction;
    "batchmean" divides their sum by the length of the first axis. With `log_input`, the terms that `where` does not
    keep are 0.
    """
    t, t_inside = clipped(target, eps, 1) if eps else (target, 1)
    p, p_inside = clipped(x, eps, 1) if eps and not log_input else (x, 1)
    terms, log_ratio = _relative_entropy(x if log_input else namespace(x).log(p), t)
    return divergence(terms, -t if log_input else -p_inside * t / p, t_inside * (log_ratio + 1), reduction, dim)


@op
@hiding(x=0.0, target=0.0)
@broadcasting("x", "target")
def kl_divergence_log_target(
    x: Array, target: Array, reduction: str = "mean", dim: int | None = None, where: Added | None = None
) -> Result:
    """exp(t)(t - x), where both are log-probabilities. It is reduced as `kl_divergence` is."""
    share, log_ratio = namespace(x).exp(target), target - x
    return divergence(share * log_ratio, -share, share * (log_ratio + 1), reduction, dim)


@op
@hiding(x=0.0, target=1.0)
def generalized_kl_divergence(
    x: Array, target: Array, reduction: str = "mean", dim: int | None = None, where: Added | None = None
) -> Result:
    """t(log t - x) + exp(x) - t, for masses exp(x) and t that need not add up to 1. See `kl_divergence`."""
    require_shape("target", target, x.shape)
    terms, log_ratio = _relative_entropy(x, target)
    excess = namespace(x).exp(x) - target
    return divergence(terms + excess, excess, log_ratio, reduction, dim)
