"""Kullback-Leibler divergences in optax, which always sum over some axes."""

from typing import Any

import optax

from ..binding import binding, require


def summed_axes(reduction: str, dim: int | None) -> Any:
    return None if reduction == "sum" else () if dim is None else dim


@binding("kl_divergence", api="optax.losses.kl_divergence", defaults={"reduction": "none", "dim": -1})
def kl_divergence(
    x: Any, target: Any, where: Any, *, reduction: str, dim: int | None, log_input: bool, eps: float
) -> Any:
    require(reduction in ("none", "sum"), "there is no mean")
    require(log_input and eps == 0, "it takes log-probabilities, and clips nothing")
    return optax.losses.kl_divergence(x, target, axis=summed_axes(reduction, dim), where=where)


@binding(
    "kl_divergence_log_target",
    api="optax.losses.kl_divergence_with_log_targets",
    defaults={"reduction": "none", "dim": -1},
)
def kl_divergence_log_target(x: Any, target: Any, where: Any, *, reduction: str, dim: int | None) -> Any:
    require(reduction in ("none", "sum"), "there is no mean")
    return optax.losses.kl_divergence_with_log_targets(x, target, axis=summed_axes(reduction, dim), where=where)


@binding(
    "generalized_kl_divergence", api="optax.losses.generalized_kl_divergence", defaults={"reduction": "none", "dim": -1}
)
def generalized_kl_divergence(x: Any, target: Any, where: Any, *, reduction: str, dim: int | None) -> Any:
    require(reduction in ("none", "sum"), "there is no mean")
    return optax.losses.generalized_kl_divergence(x, target, axis=summed_axes(reduction, dim), where=where)
