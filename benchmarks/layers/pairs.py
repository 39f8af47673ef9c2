"""Two implementations of one layer from the same library, and the small configurations that they are built from."""

from collections.abc import Callable
from typing import Any

import torch

from layers.layer import Layer, versus
from layers.seeded import trained_torch

ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 1}
DECODER = {**ENCODER, "num_key_value_heads": 2, "head_dim": 8, "vocab_size": 50, "pad_token_id": 0, "use_cache": False}


def sdpa_and_eager(build: Callable[..., Any], *args: Any, **kwargs: Any) -> Layer:
    """`build` passes its keywords on to a transformers configuration."""
    sdpa, eager = (trained_torch(build(attn_implementation=name)) for name in ("sdpa", "eager"))
    return versus(sdpa, eager, *args, **kwargs)


def fused_and_plain(build: Callable[[], Any], *args: Any) -> Layer:
    """A timm layer with `fused_attn` on and off."""
    pair = trained_torch(build()), trained_torch(build())
    for module, fused in zip(pair, (True, False), strict=True):
        switched = [part for part in module.modules() if hasattr(part, "fused_attn")]
        if not switched:
            raise ValueError(f"{type(module).__name__} has no fused_attn")
        for part in switched:
            part.fused_attn = fused
    return versus(*pair, *args)


def causal_mask(length: int) -> torch.Tensor:
    """Additive, as transformers makes it for eager attention."""
    return torch.full((length, length), torch.finfo(torch.float32).min).triu(1)[None, None]
