"""From what others call an op to our name for it."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from layerdiff.adapters.discovery.builtin import BUILT_IN
from layerdiff.adapters.discovery.registry import routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.errors import UsageError, suggestion

# The names in common use that no framework's api has, or for which the apis would put another op first.
IN_USE = {
    "cross_entropy": ("sparse_softmax_cross_entropy", "softmax_cross_entropy"),
    "quick_gelu": ("gelu_sigmoid",),
    "gelu_new": ("gelu_tanh",),
    "fast_gelu": ("gelu_tanh",),
    "gelu_pytorch_tanh": ("gelu_tanh",),
    "attention": ("scaled_dot_product_attention",),
    "attn": ("scaled_dot_product_attention",),
    "bce_with_logits": ("binary_cross_entropy_with_logits",),
    "ce": ("sparse_softmax_cross_entropy", "softmax_cross_entropy"),
    "rope": ("apply_rotary", "rotary_embedding"),
    "apply_rotary_pos_emb": ("apply_rotary",),
    "silu_and_mul": ("swiglu",),
    "router": ("top_k_routing",),
    "topk_softmax": ("top_k_routing",),
    "gemm": ("batched_matmul", "linear"),
}
# Words that say how a kernel is written, and not what it computes.
_ASIDE = {"fused", "flash", "fast", "triton", "cuda", "custom", "my", "kernel", "function", "fn", "func", "op", "loss"}
_SHOWN = 5


def meant_by(name: str) -> tuple[str, ...]:
    """The ops that go by this name elsewhere, the likeliest first."""
    words = _words(name.rpartition(".")[2])
    spellings = ("".join(words), "".join(word for word in words if word not in _ASIDE))
    return next((found for spelling in spellings if (found := _names().get(spelling))), ())


def unknown_op(name: str, valid: Iterable[str], hint: str) -> UsageError:
    """Another's name is never taken as it is, since the op of that name may have other arguments or defaults."""
    if meant := meant_by(name) or _misspelt(name):
        *others, last = map(repr, meant[:_SHOWN])
        advice = f"did you mean {', '.join(others)}{' or ' if others else ''}{last}?"
    else:
        advice = suggestion(name, valid)
    return UsageError(f"unknown op {name[:80]!r}; {advice} {hint}")


def _misspelt(name: str) -> tuple[str, ...]:
    close = difflib.get_close_matches("".join(_words(name)), _names(), n=1, cutoff=0.9)
    return _names()[close[0]] if close else ()


@cache
def _names() -> dict[str, tuple[str, ...]]:
    """By spelling, without case or separators. Each source replaces what the ones before it say."""
    initials, apis = defaultdict[str, dict[str, None]](dict), defaultdict[str, dict[str, None]](dict)
    for op in OPS:
        if len(words := op.split("_")) > 2:
            initials["".join(word[0] for word in words)][op] = None
    for adapter in BUILT_IN:
        for op, own in routes(adapter.name).items():
            for api in own:
                apis["".join(_words(api.partition("(")[0].rpartition(".")[2]))][op] = None
    names = {spelling: tuple(ops) for spelling, ops in (initials | apis).items()}
    return names | {name.replace("_", ""): ops for name, ops in (IN_USE | {op: (op,) for op in OPS}).items()}


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
