"""flex_attention, whose variants of attention are functions of the positions."""

from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..binding import binding, require
from ..windows import Size, pair


def allow_recompiles() -> None:
    """Even in eager mode it is traced for each signature, and dynamo would raise at the ninth."""
    if not torch.compiler.is_compiling():
        torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 1 << 16


def score_mod(bias: Any, softcap: float | None) -> Any:
    def modified(score: Any, b: Any, h: Any, i: Any, j: Any) -> Any:
        capped = score if softcap is None else softcap * torch.tanh(score / softcap)
        return capped if bias is None else capped + bias[b, h, i, j]

    return modified


def mask_mod(kept: Any, back: int, ahead: int, starts: Any, query_lengths: Any, key_lengths: Any) -> Any:
    def visible(b: Any, h: Any, i: Any, j: Any) -> Any:
        seen = (i - j < back) & (j - i < ahead)
        for start in starts:
            seen = seen & ((i < start) == (j < start))
        for position, lengths in ((i, query_lengths), (j, key_lengths)):
            seen = seen if lengths is None else seen & (position < lengths[b])
        return seen if kept is None else seen & kept[b, h, i, j]

    return visible


def with_sinks(y: Any, logsumexp: Any, sinks: Any) -> Any:
    """As models add them, since it takes none. Only so is its logsumexp judged. That is wide, so y is rounded once."""
    return (y * torch.sigmoid(logsumexp - sinks[:, None])[..., None]).to(y.dtype)


@binding(
    "scaled_dot_product_attention",
    api="torch.nn.attention.flex_attention.flex_attention",
    back_end=True,
    note="masks and caps are functions of the positions; sinks scale the result by way of its logsumexp",
    forward_only=("cpu", "mps"),
    compiles=True,
)
def flex(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    sinks: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    softcap: float | None,
    sliding_window: Size | None,
    sequence_starts: tuple[int, ...] | None,
    query_lengths: tuple[int, ...] | None,
    key_lengths: tuple[int, ...] | None,
) -> Any:
    require(dropout_p == 0, "there is no dropout")
    require(query.ndim == 4, "there is one batch axis")
    require(not (query.is_cuda and min(query.shape[3], value.shape[3]) < 16), "a GPU needs at least 16 features")
    allow_recompiles()
    shape = (*query.shape[:3], key.shape[2])
    back, ahead = shape[2:] if sliding_window is None else pair(sliding_window)
    full = None if attn_mask is None else attn_mask.expand(shape)
    kept, bias = (full, None) if attn_mask is not None and attn_mask.dtype == torch.bool else (None, full)
    blocks = None
    if is_causal or kept is not None or sliding_window or sequence_starts or query_lengths or key_lengths:
        ends = [lengths and torch.tensor(lengths, device=query.device) for lengths in (query_lengths, key_lengths)]
        visible = mask_mod(kept, back, 1 if is_causal else ahead, sequence_starts or (), *ends)
        # None shares one mask along that axis. Each mask is first written out, in whole blocks of 128 by 128.
        batch = shape[0] if query_lengths or key_lengths or (kept is not None and kept.stride(0)) else None
        heads = shape[1] if kept is not None and kept.stride(1) else None
        require((batch or 1) * (heads or 1) <= 4096, "so many block masks take gigabytes")
        blocks = create_block_mask(visible, batch, heads, *shape[2:], device=query.device)
    scores = None if bias is None and softcap is None else score_mod(bias, softcap)
    y = flex_attention(query, key, value, scores, blocks, scale, enable_gqa, return_lse=sinks is not None)
    return y if sinks is None else with_sinks(y[0], y[1], sinks)
