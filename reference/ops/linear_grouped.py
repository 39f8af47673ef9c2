"""The product of a mixture of experts."""

from __future__ import annotations

import itertools

from layerdiff.reference.arrays import Array, Indices, namespace, on_host
from layerdiff.reference.definition import Result, op, require, require_shape


@op
def grouped_matmul(x: Array, weight: Array, group_sizes: Indices) -> Result:
    """Each run of rows of x, (M, K), times its own matrix of weight, (groups, K, N). The runs' sizes add up to M."""
    require(x.ndim == 2 and weight.ndim == 3 and len(weight), "x must have two axes, and weight three and a group")
    require_shape("weight", weight, (len(weight), x.shape[1], weight.shape[2]))
    require_shape("group_sizes", group_sizes, weight.shape[:1])
    xp, sizes = namespace(x), on_host(group_sizes).tolist()
    require(min(sizes) >= 0 and sum(sizes) == len(x), f"group_sizes must be counts that add up to {len(x)}")
    runs = [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]

    def pullback(dy: Array) -> tuple[Array, Array, None]:
        dx = xp.concatenate([dy[run] @ weight[group].T for group, run in enumerate(runs)])
        return dx, xp.stack([x[run].T @ dy[run] for run in runs]), None

    return xp.concatenate([x[run] @ weight[group] for group, run in enumerate(runs)]), pullback
