"""Embeddings in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("embedding", api="torch.nn.functional.embedding")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    table = weight if max_norm is None else weight.clone()  # max_norm rescales rows in place, by design
    return F.embedding(
        x, table, padding_idx=padding_idx, max_norm=max_norm, norm_type=norm_type, scale_grad_by_freq=scale_grad_by_freq
    )
