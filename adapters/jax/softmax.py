"""Softmaxes in jax."""

from typing import Any

import jax

from ..binding import binding


@binding("softmax", api="jax.nn.softmax")
def softmax(x: Any, where: Any, *, dim: int) -> Any:
    return jax.nn.softmax(x, axis=dim, where=where)


@binding("log_softmax", api="jax.nn.log_softmax")
def log_softmax(x: Any, where: Any, *, dim: int) -> Any:
    return jax.nn.log_softmax(x, axis=dim, where=where)


@binding("logsumexp", api="jax.nn.logsumexp", defaults={"dim": None})
def logsumexp(x: Any, weight: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    return jax.nn.logsumexp(x, axis=dim, b=weight, keepdims=keepdim, where=mask)


@binding("logmeanexp", api="jax.nn.logmeanexp", defaults={"dim": None})
def logmeanexp(x: Any, mask: Any, *, dim: Any, keepdim: bool) -> Any:
    return jax.nn.logmeanexp(x, axis=dim, where=mask, keepdims=keepdim)
