"""Grouped and scaled products in jax."""

from typing import Any

import jax
import jax.numpy as jnp

from ..binding import binding, require, unbound

unbound("scaled_matmul", api="jax.nn.scaled_matmul", reason="it has kernels only for GPUs, and has not been run on one")


@binding("grouped_matmul", api="jax.lax.ragged_dot")
def grouped_matmul(x: Any, weight: Any, group_sizes: Any) -> Any:
    return jax.lax.ragged_dot(x, weight, group_sizes)


def by_row(scale: Any, x: Any) -> Any:
    return scale if scale.ndim else jnp.broadcast_to(scale, (*x.shape[:-1], 1))


@binding(
    "scaled_matmul",
    api="jax.lax.scaled_dot",
    note="the second matrix is (K, N)",
    returns="bfloat16",
    precision="bfloat16",
)
def scaled_matmul(x: Any, weight: Any, x_scale: Any, weight_scale: Any, bias: Any) -> Any:
    require(bias is None, "there is no bias")
    left, right = by_row(x_scale, x), by_row(weight_scale, weight)
    require(x.shape[-1] >= 2 * max(left.shape[-1], right.shape[-1]), "a block has at least two elements")
    return jax.lax.scaled_dot(x, weight.mT, lhs_scale=left, rhs_scale=right.mT)
