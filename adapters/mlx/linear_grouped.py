"""The product of a mixture of experts in MLX."""

from typing import Any

import mlx.core as mx

from ..binding import binding


@binding("grouped_matmul", api="mlx.core.gather_mm", note="it takes each row's group", settings={"is_sorted": False})
@binding("grouped_matmul", api="mlx.core.gather_mm(sorted_indices=True)", settings={"is_sorted": True})
def grouped_matmul(x: Any, weight: Any, group_sizes: Any, *, is_sorted: bool) -> Any:
    groups = (mx.arange(x.shape[0])[:, None] >= mx.cumsum(group_sizes)).sum(axis=1)
    return mx.gather_mm(x[:, None], weight, rhs_indices=groups, sorted_indices=is_sorted)[:, 0]
