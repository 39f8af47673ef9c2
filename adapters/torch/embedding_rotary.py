"""Rotary position embeddings in torch."""

from typing import Any

import torch

from ..binding import binding, left_out, require

left_out(
    "torch.onnx.ops.rotary_embedding",
    {"position_ids": "a gap: looking the angles up by position", "num_heads": "only for heads that are not split yet"},
)


@binding("apply_rotary", api="torch.onnx.ops.rotary_embedding", forward_only=("cpu", "cuda", "mps"))
def apply_rotary(x: Any, cos: Any, sin: Any, *, interleaved: bool, rotary_dim: int | None) -> Any:
    require(x.ndim == 4, "x is (batch, heads, positions, features)")
    own_cos, own_sin = (table.expand(x.shape[0], 1, -1, -1)[:, 0] for table in (cos, sin))
    return torch.onnx.ops.rotary_embedding(
        x, own_cos, own_sin, interleaved=interleaved, rotary_embedding_dim=rotary_dim or 0
    )
